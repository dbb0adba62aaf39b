CREATE DOMAIN sendtrail.key_mode AS text CHECK (VALUE IN ('live', 'test'));

CREATE TABLE sendtrail.api_keys (
    id         text PRIMARY KEY,
    digest     bytea NOT NULL UNIQUE,
    mode       sendtrail.key_mode NOT NULL,
    tenant     text COLLATE "C",
    scopes     text[] NOT NULL,
    name       text,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Changed only together with `rules_version`.
CREATE TABLE sendtrail.journeys (
    id          text COLLATE "C" PRIMARY KEY,
    trigger_key text NOT NULL,
    tenant      text COLLATE "C", -- null if it is shared
    definition  json NOT NULL,
    locked_by   text CHECK (locked_by IN ('went_live', 'has_messages')),
    archived_at timestamptz,
    updated_at  timestamptz NOT NULL DEFAULT now()
);

CREATE UNIQUE INDEX journeys_by_trigger ON sendtrail.journeys (trigger_key, coalesce(tenant, ''));

-- The idempotency keys. Never deleted.
CREATE TABLE sendtrail.sends (
    idempotency_key text COLLATE "C" NOT NULL,
    mode            sendtrail.key_mode NOT NULL,
    tenant          text COLLATE "C" NOT NULL, -- empty if the request named none
    fingerprint     bytea NOT NULL,
    status          text NOT NULL, -- as first answered
    message_ids     text[] NOT NULL,
    PRIMARY KEY (idempotency_key, mode, tenant)
);

CREATE TABLE sendtrail.outgoing (
    created_at      timestamptz NOT NULL,
    due_at          timestamptz NOT NULL,
    expires_at      timestamptz,
    accepted_at     timestamptz, -- when we learnt that Resend has it
    ended_at        timestamptz,
    step            integer NOT NULL,
    batch_limit     integer, -- set while a refused batch is halved to find the message at fault
    id              text COLLATE "C" PRIMARY KEY,
    follows         text COLLATE "C", -- the step before
    mode            sendtrail.key_mode NOT NULL,
    tenant          text COLLATE "C",
    idempotency_key text COLLATE "C" NOT NULL,
    journey_id      text COLLATE "C" NOT NULL,
    recipient       text COLLATE "C" NOT NULL,
    domain          text NOT NULL, -- the sender's
    state           text NOT NULL CHECK (state IN (
        'queued', 'held', 'sending', 'unknown',
        'sent', 'recorded', 'suppressed', 'failed', 'expired', 'canceled')),
    reason          text,
    email_id        text COLLATE "C",
    -- Both are dropped a set time after it has ended.
    email           text, -- as Resend takes it, in JSON
    variables       text
);

CREATE INDEX outgoing_queue ON sendtrail.outgoing (journey_id, due_at) WHERE state = 'queued';
CREATE INDEX outgoing_unsettled ON sendtrail.outgoing (state, reason, domain)
    WHERE state IN ('held', 'sending', 'unknown');
CREATE INDEX outgoing_by_expiry ON sendtrail.outgoing (expires_at)
    WHERE state IN ('queued', 'held') AND expires_at IS NOT NULL;
CREATE INDEX outgoing_by_acceptance ON sendtrail.outgoing (accepted_at)
    WHERE accepted_at IS NOT NULL;
CREATE INDEX outgoing_with_content ON sendtrail.outgoing (ended_at)
    WHERE ended_at IS NOT NULL AND email IS NOT NULL;
CREATE INDEX outgoing_by_recipient ON sendtrail.outgoing (recipient);
CREATE INDEX outgoing_by_email ON sendtrail.outgoing (email_id) WHERE email_id IS NOT NULL;
CREATE INDEX outgoing_by_rarer_end ON sendtrail.outgoing (state, id)
    WHERE state IN ('suppressed', 'failed', 'expired', 'canceled');

-- Requests to Resend whose outcome we do not know yet. The id is their Idempotency-Key.
CREATE TABLE sendtrail.batches (
    id          text PRIMARY KEY,
    message_ids text[] NOT NULL,
    body        bytea NOT NULL,
    credential  bytea NOT NULL, -- the digest of the Resend key that it was first sent with
    tries       integer NOT NULL DEFAULT 1, -- counted before each call
    next_try_at timestamptz NOT NULL,
    deadline    timestamptz NOT NULL -- no try starts later
);

-- Neither is kept for long, and compressing them would cost more than all the rest of a send.
ALTER TABLE sendtrail.outgoing ALTER email SET STORAGE EXTERNAL;
ALTER TABLE sendtrail.batches ALTER body SET STORAGE EXTERNAL;

CREATE TABLE sendtrail.pauses (
    scope text NOT NULL CHECK (scope IN ('all', 'tenant', 'journey')),
    name  text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (scope, name)
);

-- There while Resend takes no mail from the account. Only probes go out meanwhile.
CREATE TABLE sendtrail.stoppage (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    cause    text NOT NULL,
    detail   text NOT NULL,
    since    timestamptz NOT NULL DEFAULT now(),
    probes   integer NOT NULL DEFAULT 0,
    probe_at timestamptz NOT NULL
);

-- The latest news of each address and domain, by when it happened and not when it came.
CREATE TABLE sendtrail.suppressions (
    address    text COLLATE "C" PRIMARY KEY,
    changed_at timestamptz NOT NULL,
    reason     text NOT NULL, -- empty once it is lifted
    email_id   text NOT NULL -- the cause, or empty
);

CREATE TABLE sendtrail.sending_domains (
    name       text PRIMARY KEY,
    changed_at timestamptz NOT NULL,
    can_send   boolean NOT NULL,
    status     text NOT NULL
);

-- How far Resend's own lists have been read.
CREATE TABLE sendtrail.list_readings (
    list     text PRIMARY KEY,
    cursor   text,
    tried_at timestamptz,
    read_at  timestamptz
);

INSERT INTO sendtrail.list_readings (list) VALUES ('domains'), ('suppressions');

CREATE VIEW sendtrail.messages AS
SELECT id, mode, tenant, idempotency_key, journey_id, step, recipient,
       CASE WHEN cause IS NULL THEN state ELSE 'held' END AS state,
       coalesce(cause, reason) AS reason,
       email_id, created_at, due_at, expires_at, accepted_at, ended_at
FROM sendtrail.outgoing
LEFT JOIN (SELECT cause FROM sendtrail.stoppage) AS stopped ON state = 'queued' AND due_at <= now();

CREATE VIEW sendtrail.accepted_emails AS
SELECT email_id, recipient, tenant, accepted_at
FROM sendtrail.outgoing WHERE accepted_at IS NOT NULL AND email_id IS NOT NULL;
