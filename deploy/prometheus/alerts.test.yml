# Run with: promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [thresholds.yml, alerts.yml]
evaluation_interval: 1m
group_eval_order:
  - sendtrail-thresholds
  - sendtrail-gaps
  - sendtrail-services
  - sendtrail-gateway
  - sendtrail-routing
  - sendtrail-recovery
  - sendtrail-sending
  - sendtrail-deliverability

tests:
  - name: Any gap warns, and two replicas do not double the count
    interval: 1m
    input_series:
      - series: sendtrail_gaps_open{kind="no_outcome",instance="a"}
        values: 0x4 60x10
      - series: sendtrail_gaps_open{kind="no_outcome",instance="b"}
        values: 0x4 60x10
      - series: sendtrail_archiver_email_events_total{type="email.sent",instance="a"}
        values: 0+1000x15
    alert_rule_test:
      - { eval_time: 4m, alertname: SendtrailGapsOpen }
      - eval_time: 6m
        alertname: SendtrailGapsOpen
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "60 sends have had no outcome within the SLO."
              runbook: docs/runbook.md#sendtrailgapsopen
      - { eval_time: 6m, alertname: SendtrailManyGaps }

  - name: Many gaps page, however many are sent
    interval: 1m
    input_series:
      - series: sendtrail_gaps_open{kind="no_outcome",instance="a"}
        values: 100x4 101x10
      - series: sendtrail_archiver_email_events_total{type="email.sent",instance="a"}
        values: 0+100000x15
    alert_rule_test:
      - { eval_time: 4m, alertname: SendtrailManyGaps }
      - eval_time: 6m
        alertname: SendtrailManyGaps
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "101 sends have had no outcome within the SLO."
              runbook: docs/runbook.md#sendtrailmanygaps

  - name: A large share pages, but not a handful
    interval: 1m
    input_series:
      - series: sendtrail_gaps_open{kind="no_outcome",instance="a"}
        values: 5x4 6x10
      - series: sendtrail_archiver_email_events_total{type="email.sent",instance="a"}
        values: 0+2x15
    alert_rule_test:
      - { eval_time: 4m, alertname: SendtrailManyGaps }
      - eval_time: 6m
        alertname: SendtrailManyGaps
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "6 sends have had no outcome within the SLO."
              runbook: docs/runbook.md#sendtrailmanygaps

  - name: A gap that recovery has not closed pages, and a delay never does
    interval: 1m
    input_series:
      - series: sendtrail_gaps_longest_open_seconds{kind="no_outcome"}
        values: 0+60x40
      - series: sendtrail_gaps_longest_open_seconds{kind="delayed"}
        values: 9000x40
    alert_rule_test:
      - { eval_time: 30m, alertname: SendtrailGapsNotClosing }
      - eval_time: 31m
        alertname: SendtrailGapsNotClosing
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "A gap has been open for 31m 0s."
              runbook: docs/runbook.md#sendtrailgapsnotclosing

  - name: Delays and missing sends only warn
    interval: 1m
    input_series:
      - series: sendtrail_gaps_open{kind="delayed",instance="a"}
        values: 0x4 500x5
      - series: sendtrail_gaps_open{kind="no_sent",instance="a"}
        values: 0x4 400x5
    alert_rule_test:
      - { eval_time: 4m, alertname: SendtrailDeliveriesDelayed }
      - { eval_time: 4m, alertname: SendtrailSendsMissing }
      - eval_time: 6m
        alertname: SendtrailDeliveriesDelayed
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Resend is still trying to deliver 500 emails."
              runbook: docs/runbook.md#sendtraildeliveriesdelayed
      - eval_time: 6m
        alertname: SendtrailSendsMissing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "400 outcomes came without their email.sent."
              runbook: docs/runbook.md#sendtrailsendsmissing
      - { eval_time: 6m, alertname: SendtrailManyGaps }

  - name: A pusher that falls behind pages, and endpoints that fail do not
    interval: 1m
    input_series:
      - series: sendtrail_pusher_lag_seconds{instance="a"}
        values: 0x20
      - series: sendtrail_pusher_lag_seconds{instance="b"}
        values: 0x9 60+60x10
      - series: sendtrail_pusher_endpoints{state="failing",instance="a"}
        values: 500x20
    alert_rule_test:
      - { eval_time: 9m, alertname: SendtrailPusherBehind }
      - { eval_time: 16m, alertname: SendtrailPusherBehind }
      - eval_time: 17m
        alertname: SendtrailPusherBehind
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Push is 8m 0s behind."
              runbook: docs/runbook.md#sendtrailpusherbehind

  - name: A dead or absent service pages, and one replica of two warns
    interval: 1m
    input_series:
      - series: up{job="sendtrail",service="gateway",instance="a"}
        values: 1x25
      - series: up{job="sendtrail",service="archiver",instance="a"}
        values: 1x4 0x20
      - series: up{job="sendtrail",service="router",instance="a"}
        values: 1x25
      - series: up{job="sendtrail",service="gap-monitor",instance="a"}
        values: 1x4 stale
      - series: up{job="sendtrail",service="reconciler",instance="a"}
        values: 1x25
      - series: up{job="sendtrail",service="sender",instance="a"}
        values: 1x25
      - series: up{job="sendtrail",service="pusher",instance="a"}
        values: 1x25
      - series: up{job="sendtrail",service="router",instance="b"}
        values: 1x4 0x20
    alert_rule_test:
      - { eval_time: 6m, alertname: SendtrailServiceDown }
      - { eval_time: 6m, alertname: SendtrailReplicaDown }
      - eval_time: 12m
        alertname: SendtrailServiceDown
        exp_alerts:
          - exp_labels: { severity: page, service: archiver }
            exp_annotations:
              summary: "No archiver is running."
              runbook: docs/runbook.md#sendtrailservicedown
          - exp_labels: { severity: page, service: gap-monitor }
            exp_annotations:
              summary: "No gap-monitor is running."
              runbook: docs/runbook.md#sendtrailservicedown
      - eval_time: 12m
        alertname: SendtrailReplicaDown
        exp_alerts:
          - exp_labels: { severity: warning, service: router }
            exp_annotations:
              summary: "1 replicas of the router are down."
              runbook: docs/runbook.md#sendtrailreplicadown

  - name: A stalled watermark pages, unless another replica moves it on
    interval: 1m
    input_series:
      - series: sendtrail_consumer_watermark_timestamp_seconds{service="gap-monitor",topic="raw",instance="a"}
        values: 0+60x5 300x70
      - series: sendtrail_consumer_watermark_timestamp_seconds{service="router",topic="raw",instance="a"}
        values: 0x75
      - series: sendtrail_consumer_watermark_timestamp_seconds{service="router",topic="raw",instance="b"}
        values: 0+60x75
      - series: sendtrail_consumer_watermark_timestamp_seconds{service="router",topic="replay",instance="a"}
        values: 0x75
    alert_rule_test:
      - { eval_time: 10m, alertname: SendtrailConsumerBehind }
      - eval_time: 13m
        alertname: SendtrailConsumerBehind
        exp_alerts:
          - exp_labels: { severity: page, service: gap-monitor }
            exp_annotations:
              summary: "The gap-monitor is minutes behind."
              runbook: docs/runbook.md#sendtrailconsumerbehind
      - { eval_time: 55m, alertname: SendtrailReplayStalled }
      - eval_time: 65m
        alertname: SendtrailReplayStalled
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Replayed events have waited an hour for the router."
              runbook: docs/runbook.md#sendtrailreplaystalled

  - name: A loss to retention pages for an hour, and not again at a restart
    interval: 1m
    input_series:
      - series: sendtrail_consumer_lost_records{service="archiver",instance="a"}
        values: _x10 40x80 stale
      - series: sendtrail_consumer_lost_records{service="archiver",instance="b"}
        values: _x100 40x30 45x10
      - series: sendtrail_consumer_lost_records{service="router",instance="a"}
        values: 0x140
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailPositionLost }
      - eval_time: 11m
        alertname: SendtrailPositionLost
        exp_alerts:
          - exp_labels: { severity: page, service: archiver }
            exp_annotations:
              summary: "Kafka dropped events before the archiver had read them."
              runbook: docs/runbook.md#sendtrailpositionlost
      - { eval_time: 80m, alertname: SendtrailPositionLost }
      - { eval_time: 110m, alertname: SendtrailPositionLost }
      - eval_time: 135m
        alertname: SendtrailPositionLost
        exp_alerts:
          - exp_labels: { severity: page, service: archiver }
            exp_annotations:
              summary: "Kafka dropped events before the archiver had read them."
              runbook: docs/runbook.md#sendtrailpositionlost

  - name: So does a truncated log
    interval: 1m
    input_series:
      - series: sendtrail_consumer_truncations_total{service="router"}
        values: _x10 1x80
    alert_rule_test:
      - eval_time: 11m
        alertname: SendtrailPositionLost
        exp_alerts:
          - exp_labels: { severity: page, service: router }
            exp_annotations:
              summary: "Kafka dropped events before the router had read them."
              runbook: docs/runbook.md#sendtrailpositionlost
      - { eval_time: 80m, alertname: SendtrailPositionLost }

  - name: One router that waits for repair pages
    interval: 1m
    input_series:
      - series: sendtrail_consumer_needs_repair{service="router",instance="a"}
        values: 0x10 1x5 0x5
      - series: sendtrail_consumer_needs_repair{service="router",instance="b"}
        values: 0x22
    alert_rule_test:
      - { eval_time: 10m, alertname: SendtrailRepairNeeded }
      - eval_time: 12m
        alertname: SendtrailRepairNeeded
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "The router has stopped, so as to lose or repeat nothing. It needs `repair`."
              runbook: docs/runbook.md#sendtrailrepairneeded
      - { eval_time: 20m, alertname: SendtrailRepairNeeded }

  - name: At 70 events a second silence pages within ten minutes, and until a webhook comes
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0+4200x70 294000x119 294001x9
      - series: sendtrail_gateway_requests_total{outcome="not_found"}
        values: 0+9x200
    alert_rule_test:
      - { eval_time: 75m, alertname: SendtrailSilence }
      - eval_time: 79m
        alertname: SendtrailSilence
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "No webhook is accepted, at a time when they should come."
              runbook: docs/runbook.md#sendtrailsilence
      - eval_time: 190m
        alertname: SendtrailSilence
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "No webhook is accepted, at a time when they should come."
              runbook: docs/runbook.md#sendtrailsilence
      - { eval_time: 192m, alertname: SendtrailSilence }

  - name: The end of one large send does not page
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0x50 0+4200x15 63000x90
    alert_rule_test:
      - { eval_time: 76m, alertname: SendtrailSilence }
      - { eval_time: 140m, alertname: SendtrailSilence }

  - name: Silence pages at any rate if events have to be fetched
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0+1x10 10x30
      - series: sendtrail_reconciler_outcomes_total{outcome="fetched"}
        values: 0x20 2x20
    alert_rule_test:
      - { eval_time: 20m, alertname: SendtrailSilence }
      - eval_time: 25m
        alertname: SendtrailSilence
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "No webhook is accepted, at a time when they should come."
              runbook: docs/runbook.md#sendtrailsilence
      - eval_time: 40m
        alertname: SendtrailSilence
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "No webhook is accepted, at a time when they should come."
              runbook: docs/runbook.md#sendtrailsilence

  - name: A quiet site's night does not page, a silent hour of its day does, and a silent day warns
    interval: 2m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0x59 0+10x240 2400x1300
    alert_rule_test:
      - { eval_time: 11h, alertname: SendtrailSilence }
      - { eval_time: 23h, alertname: SendtrailSilence }
      - { eval_time: 1615m, alertname: SendtrailSilence }
      - eval_time: 1650m
        alertname: SendtrailSilence
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "No webhook is accepted, at a time when they should come."
              runbook: docs/runbook.md#sendtrailsilence
      - { eval_time: 31h, alertname: SendtrailLongSilence }
      - eval_time: 35h
        alertname: SendtrailLongSilence
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "No webhook has been accepted for a day."
              runbook: docs/runbook.md#sendtraillongsilence

  - name: A filling disk warns, and pages when little is left
    interval: 1m
    input_series:
      - series: sendtrail_disk_free_bytes{store="kafka"}
        values: 20000000000x9 14000000000x19 900000000x10
      - series: sendtrail_disk_size_bytes{store="kafka"}
        values: 100000000000x40
    alert_rule_test:
      - { eval_time: 9m, alertname: SendtrailDiskFilling }
      - eval_time: 21m
        alertname: SendtrailDiskFilling
        exp_alerts:
          - exp_labels: { severity: warning, store: kafka }
            exp_annotations:
              summary: "The disk of kafka has 14% free."
              runbook: docs/runbook.md#sendtraildiskfilling
      - { eval_time: 29m, alertname: SendtrailDiskAlmostFull }
      - eval_time: 36m
        alertname: SendtrailDiskAlmostFull
        exp_alerts:
          - exp_labels: { severity: page, store: kafka }
            exp_annotations:
              summary: "The disk of kafka is full, or will be within hours."
              runbook: docs/runbook.md#sendtraildiskalmostfull

  - name: A disk that will be full within hours pages before it warns
    interval: 1m
    input_series:
      - series: sendtrail_disk_free_bytes{store="kafka"}
        values: 45000000000-250000000x60
      - series: sendtrail_disk_size_bytes{store="kafka"}
        values: 100000000000x60
    alert_rule_test:
      - eval_time: 40m
        alertname: SendtrailDiskAlmostFull
        exp_alerts:
          - exp_labels: { severity: page, store: kafka }
            exp_annotations:
              summary: "The disk of kafka is full, or will be within hours."
              runbook: docs/runbook.md#sendtraildiskalmostfull
      - { eval_time: 40m, alertname: SendtrailDiskFilling }

  - name: Bad signatures warn, and page once no good one comes
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0+50x30 1500x30
      - series: sendtrail_gateway_requests_total{outcome="forged"}
        values: 0x10 0+5x50
    alert_rule_test:
      - { eval_time: 10m, alertname: SendtrailSignatureFailures }
      - eval_time: 28m
        alertname: SendtrailSignatureFailures
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Some webhooks fail verification."
              runbook: docs/runbook.md#sendtrailsignaturefailures
      - { eval_time: 28m, alertname: SendtrailSignaturesRefused }
      - eval_time: 38m
        alertname: SendtrailSignaturesRefused
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Every webhook fails verification."
              runbook: docs/runbook.md#sendtrailsignaturesrefused

  - name: One forged request in a quiet night pages nobody
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0x30
      - series: sendtrail_gateway_requests_total{outcome="forged"}
        values: 0x5 1x25
    alert_rule_test:
      - { eval_time: 8m, alertname: SendtrailSignaturesRefused }

  - name: 503s page, but not a few
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0+1000x10 10000x10
      - series: sendtrail_gateway_requests_total{outcome="kafka_unavailable"}
        values: 0+1x10 10+1000x10
    alert_rule_test:
      - { eval_time: 10m, alertname: SendtrailGatewayUnavailable }
      - eval_time: 15m
        alertname: SendtrailGatewayUnavailable
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "The gateway turns webhooks away with 503 or 500."
              runbook: docs/runbook.md#sendtrailgatewayunavailable

  - name: The first dead letter, capped tenant or refusal alerts
    interval: 1m
    input_series:
      - series: sendtrail_router_records_total{result="dead"}
        values: 0x5 1x5
      - series: sendtrail_router_records_total{result="tenant_cap"}
        values: 0x5 1x5
      - series: sendtrail_router_records_total{result="topic_refused"}
        values: 0x5 1x5
      - series: sendtrail_router_records_total{result="no_tenant"}
        values: 0+9x10
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailDeadLetters }
      - eval_time: 7m
        alertname: SendtrailDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Resend signed a body that is no readable event."
              runbook: docs/runbook.md#sendtraildeadletters
      - { eval_time: 5m, alertname: SendtrailTenantCap }
      - eval_time: 7m
        alertname: SendtrailTenantCap
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "New tenants get no topic, since the cap is reached."
              runbook: docs/runbook.md#sendtrailtenantcap
      - { eval_time: 5m, alertname: SendtrailTopicRefused }
      - eval_time: 7m
        alertname: SendtrailTopicRefused
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "A tenant's or a route's topic refuses its events."
              runbook: docs/runbook.md#sendtrailtopicrefused

  - name: The webhook is watched
    interval: 1m
    input_series:
      - series: sendtrail_webhook_enabled
        values: 1x5 0x70
      - series: sendtrail_webhook_unsubscribed_types
        values: 0x5 2x70
      - series: sendtrail_webhook_secret_held
        values: 1x5 0x70
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailWebhookDisabled }
      - eval_time: 7m
        alertname: SendtrailWebhookDisabled
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Our webhook is disabled at Resend. Events are being lost for good."
              runbook: docs/runbook.md#sendtrailwebhookdisabled
      - { eval_time: 5m, alertname: SendtrailSubscriptionMissing }
      - eval_time: 7m
        alertname: SendtrailSubscriptionMissing
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Our webhook does not subscribe to 2 types of event."
              runbook: docs/runbook.md#sendtrailsubscriptionmissing
      - { eval_time: 30m, alertname: SendtrailSecretRotated }
      - eval_time: 70m
        alertname: SendtrailSecretRotated
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "The webhook has a new secret. Ours stops working within a day."
              runbook: docs/runbook.md#sendtrailsecretrotated

  - name: A reconciler is stuck when all its replicas are
    interval: 1m
    input_series:
      - series: sendtrail_reconciler_obstacle{cause="ids_differ",instance="a"}
        values: 1x20
      - series: sendtrail_reconciler_obstacle{cause="ids_differ",instance="b"}
        values: 1x20
      - series: sendtrail_reconciler_obstacle{cause="failing",instance="a"}
        values: 1x20
      - series: sendtrail_reconciler_obstacle{cause="failing",instance="b"}
        values: 0x20
      - series: sendtrail_reconciler_obstacle{cause="no_api_key",instance="a"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailReconcilerStuck }
      - eval_time: 11m
        alertname: SendtrailReconcilerStuck
        exp_alerts:
          - exp_labels: { severity: page, cause: ids_differ }
            exp_annotations:
              summary: "The reconciler cannot work: ids_differ."
              runbook: docs/runbook.md#sendtrailreconcilerstuck
      - { eval_time: 11m, alertname: SendtrailRecoveryOff }

  - name: No key only warns
    interval: 1m
    input_series:
      - series: sendtrail_reconciler_obstacle{cause="no_api_key",instance="a"}
        values: 1x20
    alert_rule_test:
      - eval_time: 11m
        alertname: SendtrailRecoveryOff
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "With no API key, lost events are neither found nor fetched back."
              runbook: docs/runbook.md#sendtrailrecoveryoff
      - { eval_time: 11m, alertname: SendtrailReconcilerStuck }

  - name: A proof that stands still warns
    interval: 1m
    input_series:
      - series: sendtrail_archive_complete_timestamp_seconds
        values: 0x80
      - series: sendtrail_reconciler_keeping_up
        values: 1x80
    alert_rule_test:
      - { eval_time: 60m, alertname: SendtrailReconcilerBehind }
      - eval_time: 78m
        alertname: SendtrailReconcilerBehind
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The proof that the archive is complete is falling behind."
              runbook: docs/runbook.md#sendtrailreconcilerbehind

  - name: So does a reconciler that cannot keep up
    interval: 1m
    input_series:
      - series: sendtrail_archive_complete_timestamp_seconds
        values: 0+60x20
      - series: sendtrail_reconciler_keeping_up
        values: 0x20
    alert_rule_test:
      - eval_time: 16m
        alertname: SendtrailReconcilerBehind
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The proof that the archive is complete is falling behind."
              runbook: docs/runbook.md#sendtrailreconcilerbehind

  - name: A recovered event warns, and one that is gone pages
    interval: 1m
    input_series:
      - series: sendtrail_reconciler_outcomes_total{outcome="replayed"}
        values: 0x5 1x10
      - series: sendtrail_reconciler_outcomes_total{outcome="expired"}
        values: 0x10 1x5
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailEventsRecovered }
      - eval_time: 7m
        alertname: SendtrailEventsRecovered
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Events were lost on the way, and have been brought back."
              runbook: docs/runbook.md#sendtraileventsrecovered
      - { eval_time: 7m, alertname: SendtrailEventsExpired }
      - eval_time: 12m
        alertname: SendtrailEventsExpired
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Resend no longer has events that we lack."
              runbook: docs/runbook.md#sendtraileventsexpired

  - name: Rates near Resend's limits warn, over all replicas
    interval: 1m
    input_series:
      - series: sendtrail_archiver_email_events_total{type="email.delivered",instance="a"}
        values: 0+4650x20
      - series: sendtrail_archiver_email_events_total{type="email.delivered",instance="b"}
        values: 0+5000x20
      - series: sendtrail_archiver_email_events_total{type="email.bounced",instance="a"}
        values: 0+350x20
      - series: sendtrail_archiver_email_events_total{type="email.complained",instance="b"}
        values: 0+7x20
    alert_rule_test:
      - eval_time: 20m
        alertname: SendtrailBounceRateHigh
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "3.5% of sends bounce. Resend's limit is 4%."
              runbook: docs/runbook.md#sendtrailbounceratehigh
      - eval_time: 20m
        alertname: SendtrailComplaintRateHigh
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "0.07% of sends draw a complaint. Resend's limit is 0.08%."
              runbook: docs/runbook.md#sendtrailcomplaintratehigh

  - name: Ordinary rates do not
    interval: 1m
    input_series:
      - series: sendtrail_archiver_email_events_total{type="email.delivered",instance="a"}
        values: 0+9750x20
      - series: sendtrail_archiver_email_events_total{type="email.bounced",instance="a"}
        values: 0+250x20
      - series: sendtrail_archiver_email_events_total{type="email.complained",instance="a"}
        values: 0+5x20
    alert_rule_test:
      - { eval_time: 20m, alertname: SendtrailBounceRateHigh }
      - { eval_time: 20m, alertname: SendtrailComplaintRateHigh }

  - name: Nor do a few sends
    interval: 1m
    input_series:
      - series: sendtrail_archiver_email_events_total{type="email.delivered",instance="a"}
        values: 0+1x20
      - series: sendtrail_archiver_email_events_total{type="email.bounced",instance="a"}
        values: 0+1x20
      - series: sendtrail_archiver_email_events_total{type="email.complained",instance="a"}
        values: 0+1x20
    alert_rule_test:
      - { eval_time: 20m, alertname: SendtrailBounceRateHigh }
      - { eval_time: 20m, alertname: SendtrailComplaintRateHigh }

  - name: Nor do a few in a lull, until half an hour has brought no good one
    interval: 1m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0+1x5 5x50
      - series: sendtrail_gateway_requests_total{outcome="forged"}
        values: 0x14 3x19 6x20
    alert_rule_test:
      - { eval_time: 18m, alertname: SendtrailSignaturesRefused }
      - eval_time: 38m
        alertname: SendtrailSignaturesRefused
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Every webhook fails verification."
              runbook: docs/runbook.md#sendtrailsignaturesrefused

  - name: The send API's own failures page, and its callers' do not
    interval: 1m
    input_series:
      - series: sendtrail_sender_requests_total{outcome="queued"}
        values: 0+100x20
      - series: sendtrail_sender_requests_total{outcome="invalid_request"}
        values: 0+100x20
      - series: sendtrail_sender_requests_total{outcome="unavailable"}
        values: 0x10 0+100x10
    alert_rule_test:
      - { eval_time: 10m, alertname: SendtrailSendApiFailing }
      - eval_time: 16m
        alertname: SendtrailSendApiFailing
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "The send API answers with 503 or 500."
              runbook: docs/runbook.md#sendtrailsendapifailing

  - name: A stoppage pages, but not a brief one
    interval: 1m
    input_series:
      - series: sendtrail_sender_stoppage{cause="unavailable"}
        values: 0 1 0x10
      - series: sendtrail_sender_stoppage{cause="quota"}
        values: 0x5 1x6
    alert_rule_test:
      - { eval_time: 3m, alertname: SendtrailSendingStopped }
      - eval_time: 9m
        alertname: SendtrailSendingStopped
        exp_alerts:
          - exp_labels: { severity: page, cause: quota }
            exp_annotations:
              summary: "Resend takes no mail, so it is held: quota."
              runbook: docs/runbook.md#sendtrailsendingstopped

  - name: A long wait pages
    interval: 1m
    input_series:
      - series: sendtrail_sender_longest_wait_seconds
        values: 0+60x25
    alert_rule_test:
      - { eval_time: 15m, alertname: SendtrailSendingSlow }
      - eval_time: 21m
        alertname: SendtrailSendingSlow
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "A message has been due for 21m 0s."
              runbook: docs/runbook.md#sendtrailsendingslow

  - name: Held and unknown messages alert, counted once
    interval: 1m
    input_series:
      - series: sendtrail_sender_messages{state="unknown",instance="a"}
        values: 0x5 3x70
      - series: sendtrail_sender_messages{state="unknown",instance="b"}
        values: 0x5 3x70
      - series: sendtrail_sender_messages{state="paused",instance="a"}
        values: 0x5 7x70
      - series: sendtrail_sender_messages{state="domain_not_verified",instance="a"}
        values: 0x5 2x70
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailMessagesUnknown }
      - eval_time: 7m
        alertname: SendtrailMessagesUnknown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "Of 3 messages it is unknown whether they were sent."
              runbook: docs/runbook.md#sendtrailmessagesunknown
      - { eval_time: 10m, alertname: SendtrailDomainUnverified }
      - eval_time: 17m
        alertname: SendtrailDomainUnverified
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: "2 messages are held, since their domain is no longer verified."
              runbook: docs/runbook.md#sendtraildomainunverified
      - { eval_time: 30m, alertname: SendtrailSendingPaused }
      - eval_time: 70m
        alertname: SendtrailSendingPaused
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "A pause holds 7 messages."
              runbook: docs/runbook.md#sendtrailsendingpaused

  - name: A tenant over a limit pages once for both windows and all replicas, but not for a moment
    interval: 1m
    input_series:
      - series: sendtrail_tenant_bounce_rate{tenant="acme",window="hour",instance="a"}
        values: 0.4x2 stale 0.4x6 stale
      - series: sendtrail_tenant_bounce_rate{tenant="acme",window="day",instance="b"}
        values: _x4 0.05x6 stale
      - series: sendtrail_tenant_bounce_rate{tenant="globex",window="hour",instance="a"}
        values: 0.1 0.1 stale
      - series: sendtrail_tenant_complaint_rate{window="day",instance="a"}
        values: 0.002x10
    alert_rule_test:
      - { eval_time: 4m, alertname: SendtrailTenantBounces }
      - { eval_time: 4m, alertname: SendtrailTenantComplaints }
      - eval_time: 6m
        alertname: SendtrailTenantBounces
        exp_alerts:
          - exp_labels: { severity: page, tenant: acme }
            exp_annotations:
              summary: >-
                40% of the emails of the tenant acme bounce.
                To stop them, run: sendtrail dispatch pause --tenant acme
              runbook: docs/runbook.md#sendtrailtenantbounces
      - eval_time: 6m
        alertname: SendtrailTenantComplaints
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: >-
                0.2% of the emails without a tenant draw a complaint.
                To stop them, run: sendtrail dispatch pause
              runbook: docs/runbook.md#sendtrailtenantcomplaints
      - { eval_time: 15m, alertname: SendtrailTenantBounces }

  - name: Mail that a cap holds warns after a while
    interval: 1m
    input_series:
      - series: sendtrail_sender_messages{state="hourly_cap",instance="a"}
        values: 0x5 40x30
    alert_rule_test:
      - { eval_time: 15m, alertname: SendtrailHourlyCapReached }
      - eval_time: 25m
        alertname: SendtrailHourlyCapReached
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "An hourly cap holds 40 messages."
              runbook: docs/runbook.md#sendtrailhourlycapreached

  - name: A failed message warns, and a suppressed one does not
    interval: 1m
    input_series:
      - series: sendtrail_sender_ended_total{state="suppressed"}
        values: 0+1x10
      - series: sendtrail_sender_ended_total{state="failed"}
        values: 0x5 1x5
    alert_rule_test:
      - { eval_time: 5m, alertname: SendtrailMessagesNotSent }
      - eval_time: 7m
        alertname: SendtrailMessagesNotSent
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Messages have failed or expired."
              runbook: docs/runbook.md#sendtrailmessagesnotsent
