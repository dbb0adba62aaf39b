openapi: 3.1.0
info:
  title: Sendtrail send API
  version: "1"
  description: A transactional email can be retried for ever, and is sent once.
servers:
  - url: http://127.0.0.1:8701
security:
  - apiKey: []

paths:
  /api/transactional/send:
    post:
      operationId: send
      summary: Fire a journey for one recipient
      description: >
        Needs the scope `email:send`. After a timeout or a 5xx, repeat the request with the same
        idempotency key. A refused request does not use up its key.
      parameters:
        - name: Idempotency-Key
          in: header
          description: In place of `idempotency_key`. One of the two is required. It may be quoted.
          schema: { type: string }
      requestBody:
        required: true
        description: At most 256 KiB.
        content:
          application/json:
            schema: { $ref: "#/components/schemas/SendRequest" }
            example:
              trigger_key: password_reset
              to: ida@example.com
              variables: { name: Ida, action_url: "https://acme.example/reset/abc" }
              idempotency_key: password-reset-request-1042
      responses:
        "202":
          description: The request is durable, or was so already.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/SendResult" }
          links:
            firstMessage:
              operationId: getMessage
              parameters: { id: "$response.body#/message_ids/0" }
        "400": { $ref: "#/components/responses/Refusal", description: The body is not JSON. }
        "401": { $ref: "#/components/responses/Refusal", description: No or a wrong API key. }
        "403": { $ref: "#/components/responses/Refusal", description: "The key lacks the scope or the tenant, or the tenant was removed." }
        "404": { $ref: "#/components/responses/Refusal", description: No journey has the trigger key. }
        "408": { $ref: "#/components/responses/Refusal", description: The body took over 10 seconds. }
        "409": { $ref: "#/components/responses/Refusal", description: "The idempotency key has another payload, or the journey is not ready." }
        "413": { $ref: "#/components/responses/Refusal", description: The body is too large. }
        "422": { $ref: "#/components/responses/Refusal", description: "A field, the recipient, a variable or the sending domain is at fault." }
        "500": { $ref: "#/components/responses/Refusal", description: Retry with the same key. }
        "503": { $ref: "#/components/responses/Refusal", description: Retry with the same key. }

  /api/messages/{id}:
    get:
      operationId: getMessage
      summary: A message's state and its events
      description: Needs the scope `email:read`. A key sees only its own tenant's and mode's.
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
      responses:
        "200":
          description: The message.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Message" }
        "401": { $ref: "#/components/responses/Refusal", description: No or a wrong API key. }
        "403": { $ref: "#/components/responses/Refusal", description: The key lacks the scope. }
        "404": { $ref: "#/components/responses/Refusal", description: The key has no such message. }
        "500": { $ref: "#/components/responses/Refusal", description: Retry. }
        "503": { $ref: "#/components/responses/Refusal", description: Retry. }

components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer }

  responses:
    Refusal:
      description: Why the request was not carried out.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }

  schemas:
    TagText: { type: string, pattern: "^[A-Za-z0-9_-]{1,256}$" }
    TagValue:
      description: A tag whose value is null is left out.
      anyOf: [{ $ref: "#/components/schemas/TagText" }, { type: [integer, boolean, "null"] }]
    Time: { type: string, format: date-time }
    TimeOrNull: { type: [string, "null"], format: date-time }

    SendRequest:
      type: object
      description: The fields' names may also be in camelCase or PascalCase.
      additionalProperties: { type: "null" }
      required: [trigger_key, to]
      properties:
        trigger_key: { type: string }
        to:
          description: One address, perhaps with a display name.
          anyOf: [{ type: string }, { type: array, items: { type: string }, minItems: 1, maxItems: 1 }]
        variables:
          description: Nested at most 20 deep.
          anyOf: [{ type: [object, "null"] }, { type: array, maxItems: 0 }]
        idempotency_key:
          type: [string, integer, "null"]
          maxLength: 256
          description: Made from the event that caused the email. It never expires.
        tenant:
          description: For an API key that is bound to none.
          anyOf: [{ $ref: "#/components/schemas/TagText" }, { const: "" }, { type: [integer, "null"] }]
        tags:
          anyOf:
            - type: object
              maxProperties: 35
              propertyNames: { $ref: "#/components/schemas/TagText" }
              additionalProperties: { $ref: "#/components/schemas/TagValue" }
            - type: array
              maxItems: 35
              items:
                type: object
                additionalProperties: false
                required: [name, value]
                properties:
                  name: { $ref: "#/components/schemas/TagText" }
                  value: { $ref: "#/components/schemas/TagValue" }
            - type: "null"

    SendResult:
      type: object
      additionalProperties: false
      required: [status, message_ids]
      properties:
        status: { enum: [queued, duplicate, suppressed] }
        message_ids:
          description: One for each step.
          type: array
          minItems: 1
          items: { type: string }
        original_status:
          description: For a duplicate, what the first request was answered.
          enum: [queued, suppressed]

    Message:
      type: object
      additionalProperties: false
      required: [id, mode, tenant, idempotency_key, journey_id, step, recipient, state, reason,
                 email_id, created_at, due_at, expires_at, accepted_at, ended_at, events, email]
      properties:
        id: { type: string }
        mode: { enum: [live, test] }
        tenant: { type: [string, "null"] }
        idempotency_key: { type: string }
        journey_id: { type: string }
        step: { type: integer, minimum: 1 }
        recipient: { type: string }
        state:
          enum: [queued, held, sending, unknown, sent, recorded, suppressed, failed, expired, canceled]
        reason: { type: [string, "null"] }
        email_id: { type: [string, "null"], description: Resend's id. }
        created_at: { $ref: "#/components/schemas/Time" }
        due_at: { $ref: "#/components/schemas/Time" }
        expires_at: { $ref: "#/components/schemas/TimeOrNull" }
        accepted_at: { $ref: "#/components/schemas/TimeOrNull" }
        ended_at: { $ref: "#/components/schemas/TimeOrNull" }
        events:
          type: array
          items:
            type: object
            required: [event_id, type, created_at]
            properties:
              event_id: { type: string }
              type: { type: string }
              created_at: { $ref: "#/components/schemas/TimeOrNull" }
        email:
          type: [object, "null"]
          description: As rendered. Only for a test key, and only while it is kept.

    Error:
      type: object
      additionalProperties: false
      required: [code, message]
      properties:
        code:
          enum: [invalid_json, unauthorized, forbidden, tenant_removed, journey_not_found, not_found,
                 method_not_allowed, request_timeout, idempotency_conflict, journey_not_active,
                 journey_has_no_steps, too_large, invalid_request, invalid_recipient,
                 missing_variable, template_error, domain_not_verified, domain_not_allowed,
                 internal_error, unavailable]
        message: { type: string }
