# Every replica reports a gauge's whole value, and only its own part of a counter: hence max for
# the one and sum for the other. A cause waits less than its symptoms, so that it can inhibit them.
groups:
  - name: sendtrail-gaps
    rules:
      - alert: SendtrailGapsOpen
        expr: max(sendtrail_gaps_open{kind="no_outcome"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} sends have had no outcome within the SLO."
          runbook: docs/runbook.md#sendtrailgapsopen

      - alert: SendtrailManyGaps
        expr: |
          max(sendtrail_gaps_open{kind="no_outcome"}) > sendtrail:threshold:gap_count
          or
          max(sendtrail_gaps_open{kind="no_outcome"}) > sendtrail:threshold:gap_share_min_count
            > sum(increase(sendtrail_archiver_email_events_total{type="email.sent"}[1h]))
              * sendtrail:threshold:gap_share
        labels: { severity: page }
        annotations:
          summary: "{{ $value }} sends have had no outcome within the SLO."
          runbook: docs/runbook.md#sendtrailmanygaps

      - alert: SendtrailGapsNotClosing
        expr: |
          max(sendtrail_gaps_longest_open_seconds{kind="no_outcome"})
            > sendtrail:threshold:gap_open_seconds
        labels: { severity: page }
        annotations:
          summary: "A gap has been open for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#sendtrailgapsnotclosing

      - alert: SendtrailDeliveriesDelayed
        expr: max(sendtrail_gaps_open{kind="delayed"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "Resend is still trying to deliver {{ $value }} emails."
          runbook: docs/runbook.md#sendtraildeliveriesdelayed

      - alert: SendtrailSendsMissing
        expr: max(sendtrail_gaps_open{kind="no_sent"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} outcomes came without their email.sent."
          runbook: docs/runbook.md#sendtrailsendsmissing

  - name: sendtrail-services
    rules:
      - alert: SendtrailServiceDown
        expr: sendtrail:expected unless on (service) up{job="sendtrail"} == 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "No {{ $labels.service }} is running."
          runbook: docs/runbook.md#sendtrailservicedown

      - alert: SendtrailReplicaDown
        expr: count by (service) (up{job="sendtrail"} == 0) and on (service) up{job="sendtrail"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} replicas of the {{ $labels.service }} are down."
          runbook: docs/runbook.md#sendtrailreplicadown

      - alert: SendtrailConsumerBehind
        expr: |
          time() - max by (service) (sendtrail_consumer_watermark_timestamp_seconds{topic="raw"})
            > 3 * 60
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "The {{ $labels.service }} is minutes behind."
          runbook: docs/runbook.md#sendtrailconsumerbehind

      # An endpoint that is down or slow does not raise this gauge, so it pages nobody.
      - alert: SendtrailPusherBehind
        expr: max(sendtrail_pusher_lag_seconds) > 5 * 60
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Push is {{ $value | humanizeDuration }} behind."
          runbook: docs/runbook.md#sendtrailpusherbehind

      - alert: SendtrailReplayStalled
        expr: |
          time() - max(sendtrail_consumer_watermark_timestamp_seconds{topic="replay"}) > 30 * 60
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Replayed events have waited an hour for the router."
          runbook: docs/runbook.md#sendtrailreplaystalled

      # Either is counted as a consumer starts, before its first scrape, so increase() would miss it.
      - alert: SendtrailPositionLost
        expr: |
          max by (service) (sendtrail_consumer_lost_records > 0)
            unless max by (service) (sendtrail_consumer_lost_records)
              <= max by (service) (max_over_time(sendtrail_consumer_lost_records[30d] offset 1h))
          or
          max by (service) (
            sendtrail_consumer_truncations_total > 0
              unless sendtrail_consumer_truncations_total
                == sendtrail_consumer_truncations_total offset 1h)
        labels: { severity: page }
        annotations:
          summary: "Kafka dropped events before the {{ $labels.service }} had read them."
          runbook: docs/runbook.md#sendtrailpositionlost

      - alert: SendtrailDiskFilling
        expr: |
          min by (store) (sendtrail_disk_free_bytes / sendtrail_disk_size_bytes)
            < scalar(sendtrail:threshold:disk_free_share)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.store }} has {{ $value | humanizePercentage }} free."
          runbook: docs/runbook.md#sendtraildiskfilling

      # Under 1 GiB and 5%, or under half and due to be full within four hours.
      - alert: SendtrailDiskAlmostFull
        expr: |
          count by (store) (
            sendtrail_disk_free_bytes < clamp_max(0.05 * sendtrail_disk_size_bytes, 2 ^ 30)
            or (sendtrail_disk_free_bytes < 0.5 * sendtrail_disk_size_bytes
              and predict_linear(sendtrail_disk_free_bytes[1h], 4 * 3600) < 0
              and sendtrail_disk_free_bytes offset 30m))
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "The disk of {{ $labels.store }} is full, or will be within hours."
          runbook: docs/runbook.md#sendtraildiskalmostfull

  - name: sendtrail-gateway
    rules:
      # Five silent minutes page if webhooks came steadily until then, if events had to be fetched,
      # or if a whole hour is silent that was busy a day ago and, where known, a week ago. The hours
      # on either side must have been busy too, since a day may start late or end early. The last
      # clause keeps the page up until a webhook comes.
      - alert: SendtrailSilence
        expr: |
          sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[5m])) == 0
          and on () (
            quantile_over_time(0.25,
              sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[5m]))[1h:1m] offset 5m)
              >= sendtrail:threshold:steady_events
            or sum(increase(sendtrail_reconciler_outcomes_total{outcome="fetched"}[4m])) > 0
            or (
              sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[1h])) == 0
              and min_over_time(
                sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[1h]))[2h:10m] offset 23h)
                >= sendtrail:threshold:usual_events
              unless min_over_time(
                sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[1h]))[2h:10m] offset 167h)
                < sendtrail:threshold:usual_events)
            or ALERTS{alertname="SendtrailSilence",alertstate="firing"})
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "No webhook is accepted, at a time when they should come."
          runbook: docs/runbook.md#sendtrailsilence

      - alert: SendtrailLongSilence
        expr: sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[5m])) == 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "No webhook has been accepted for a day."
          runbook: docs/runbook.md#sendtraillongsilence

      # Anybody can send a bad signature. It pages only while no good one comes, and a few of them
      # only after half an hour of that.
      - alert: SendtrailSignaturesRefused
        expr: |
          sum(increase(sendtrail_gateway_requests_total{outcome=~"forged|stale"}[30m])) > 2
          and sum(increase(sendtrail_gateway_requests_total{outcome=~"forged|stale"}[10m])) > 0
          and sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[5m])) == 0
          and (sum(increase(sendtrail_gateway_requests_total{outcome=~"forged|stale"}[30m])) > 20
            or sum(increase(sendtrail_gateway_requests_total{outcome="accepted"}[30m])) == 0)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "Every webhook fails verification."
          runbook: docs/runbook.md#sendtrailsignaturesrefused

      - alert: SendtrailSignatureFailures
        expr: sum(increase(sendtrail_gateway_requests_total{outcome=~"forged|stale"}[10m])) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Some webhooks fail verification."
          runbook: docs/runbook.md#sendtrailsignaturefailures

      - alert: SendtrailGatewayUnavailable
        expr: |
          sum(rate(sendtrail_gateway_requests_total{
            outcome=~"overloaded|kafka_unavailable|internal_error"}[5m]))
            > 0.05 * sum(rate(sendtrail_gateway_requests_total{outcome="accepted"}[5m]))
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "The gateway turns webhooks away with 503 or 500."
          runbook: docs/runbook.md#sendtrailgatewayunavailable

  - name: sendtrail-routing
    rules:
      - alert: SendtrailRepairNeeded
        expr: max(sendtrail_consumer_needs_repair) == 1
        labels: { severity: page }
        annotations:
          summary: "The router has stopped, so as to lose or repeat nothing. It needs `repair`."
          runbook: docs/runbook.md#sendtrailrepairneeded

      - alert: SendtrailDeadLetters
        expr: sum(increase(sendtrail_router_records_total{result="dead"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Resend signed a body that is no readable event."
          runbook: docs/runbook.md#sendtraildeadletters

      - alert: SendtrailTenantCap
        expr: sum(increase(sendtrail_router_records_total{result="tenant_cap"}[1h])) > 0
        labels: { severity: page }
        annotations:
          summary: "New tenants get no topic, since the cap is reached."
          runbook: docs/runbook.md#sendtrailtenantcap

      - alert: SendtrailTopicRefused
        expr: |
          sum(increase(sendtrail_router_records_total{result="topic_refused"}[1h])) > 0
          or sum(increase(sendtrail_router_missed_copies_total[1h])) > 0
        labels: { severity: page }
        annotations:
          summary: "A tenant's or a route's topic refuses its events."
          runbook: docs/runbook.md#sendtrailtopicrefused

  - name: sendtrail-recovery
    rules:
      - alert: SendtrailWebhookDisabled
        expr: max(sendtrail_webhook_enabled) == 0
        labels: { severity: page }
        annotations:
          summary: "Our webhook is disabled at Resend. Events are being lost for good."
          runbook: docs/runbook.md#sendtrailwebhookdisabled

      - alert: SendtrailSubscriptionMissing
        expr: max(sendtrail_webhook_unsubscribed_types) > 0
        labels: { severity: page }
        annotations:
          summary: "Our webhook does not subscribe to {{ $value }} types of event."
          runbook: docs/runbook.md#sendtrailsubscriptionmissing

      - alert: SendtrailSecretRotated
        expr: max(sendtrail_webhook_secret_held) == 0
        for: 1h
        labels: { severity: page }
        annotations:
          summary: "The webhook has a new secret. Ours stops working within a day."
          runbook: docs/runbook.md#sendtrailsecretrotated

      - alert: SendtrailReconcilerStuck
        expr: min by (cause) (sendtrail_reconciler_obstacle{cause!="no_api_key"}) == 1
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "The reconciler cannot work: {{ $labels.cause }}."
          runbook: docs/runbook.md#sendtrailreconcilerstuck

      - alert: SendtrailReconcilerBehind
        expr: |
          max(sendtrail_reconciler_keeping_up) == 0
          or time() - max(sendtrail_archive_complete_timestamp_seconds) > 60 * 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The proof that the archive is complete is falling behind."
          runbook: docs/runbook.md#sendtrailreconcilerbehind

      - alert: SendtrailRecoveryOff
        expr: min(sendtrail_reconciler_obstacle{cause="no_api_key"}) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "With no API key, lost events are neither found nor fetched back."
          runbook: docs/runbook.md#sendtrailrecoveryoff

      - alert: SendtrailEventsRecovered
        expr: sum(increase(sendtrail_reconciler_outcomes_total{outcome!="expired"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Events were lost on the way, and have been brought back."
          runbook: docs/runbook.md#sendtraileventsrecovered

      - alert: SendtrailEventsExpired
        expr: sum(increase(sendtrail_reconciler_outcomes_total{outcome="expired"}[1h])) > 0
        labels: { severity: page }
        annotations:
          summary: "Resend no longer has events that we lack."
          runbook: docs/runbook.md#sendtraileventsexpired

  - name: sendtrail-sending
    rules:
      - alert: SendtrailSendApiFailing
        expr: |
          sum(rate(sendtrail_sender_requests_total{outcome=~"unavailable|internal_error"}[5m]))
            > 0.05 * sum(rate(sendtrail_sender_requests_total[5m]))
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "The send API answers with 503 or 500."
          runbook: docs/runbook.md#sendtrailsendapifailing

      - alert: SendtrailSendingStopped
        expr: max by (cause) (sendtrail_sender_stoppage) == 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Resend takes no mail, so it is held: {{ $labels.cause }}."
          runbook: docs/runbook.md#sendtrailsendingstopped

      - alert: SendtrailSendingSlow
        expr: max(sendtrail_sender_longest_wait_seconds) > 15 * 60
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "A message has been due for {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#sendtrailsendingslow

      - alert: SendtrailDomainUnverified
        expr: max(sendtrail_sender_messages{state="domain_not_verified"}) > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "{{ $value }} messages are held, since their domain is no longer verified."
          runbook: docs/runbook.md#sendtraildomainunverified

      - alert: SendtrailMessagesUnknown
        expr: max(sendtrail_sender_messages{state="unknown"}) > 0
        labels: { severity: page }
        annotations:
          summary: "Of {{ $value }} messages it is unknown whether they were sent."
          runbook: docs/runbook.md#sendtrailmessagesunknown

      - alert: SendtrailSendingPaused
        expr: max(sendtrail_sender_messages{state="paused"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A pause holds {{ $value }} messages."
          runbook: docs/runbook.md#sendtrailsendingpaused

      - alert: SendtrailHourlyCapReached
        expr: max(sendtrail_sender_messages{state="hourly_cap"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "An hourly cap holds {{ $value }} messages."
          runbook: docs/runbook.md#sendtrailhourlycapreached

      - alert: SendtrailMessagesNotSent
        expr: sum(increase(sendtrail_sender_ended_total{state=~"failed|expired"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages have failed or expired."
          runbook: docs/runbook.md#sendtrailmessagesnotsent

  - name: sendtrail-deliverability
    rules:
      # These series exist only while a tenant is over a limit. The range bridges a restart.
      - alert: SendtrailTenantBounces
        expr: max by (tenant) (last_over_time(sendtrail_tenant_bounce_rate[2m]))
        for: 5m
        labels: { severity: page }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the emails
            {{ with $labels.tenant }}of the tenant {{ . }}{{ else }}without a tenant{{ end }} bounce.
            To stop them, run: sendtrail dispatch pause{{ with $labels.tenant }} --tenant {{ . }}{{ end }}
          runbook: docs/runbook.md#sendtrailtenantbounces

      - alert: SendtrailTenantComplaints
        expr: max by (tenant) (last_over_time(sendtrail_tenant_complaint_rate[2m]))
        for: 5m
        labels: { severity: page }
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the emails
            {{ with $labels.tenant }}of the tenant {{ . }}{{ else }}without a tenant{{ end }} draw a complaint.
            To stop them, run: sendtrail dispatch pause{{ with $labels.tenant }} --tenant {{ . }}{{ end }}
          runbook: docs/runbook.md#sendtrailtenantcomplaints

      - alert: SendtrailBounceRateHigh
        expr: |
          sum(increase(sendtrail_archiver_email_events_total{type="email.bounced"}[1d]))
            / (sum(increase(sendtrail_archiver_email_events_total{
                  type=~"email.(delivered|bounced)"}[1d]))
                >= sendtrail:threshold:rate_min_sends)
            > sendtrail:threshold:bounce_rate
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of sends bounce. Resend's limit is 4%."
          runbook: docs/runbook.md#sendtrailbounceratehigh

      - alert: SendtrailComplaintRateHigh
        expr: |
          sum(increase(sendtrail_archiver_email_events_total{type="email.complained"}[1d]))
            / (sum(increase(sendtrail_archiver_email_events_total{
                  type=~"email.(delivered|bounced)"}[1d]))
                >= sendtrail:threshold:rate_min_sends)
            > sendtrail:threshold:complaint_rate
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of sends draw a complaint. Resend's limit is 0.08%."
          runbook: docs/runbook.md#sendtrailcomplaintratehigh
