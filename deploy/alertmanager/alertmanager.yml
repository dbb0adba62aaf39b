route:
  receiver: warnings
  # Several services with one symptom make one notification.
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity = page]
      receiver: pages
      repeat_interval: 2h

# Put your own pager and chat here.
receivers:
  - name: pages
    webhook_configs:
      - url: http://127.0.0.1:5001/pages
  - name: warnings
    webhook_configs:
      - url: http://127.0.0.1:5001/warnings

# One cause gives one page: each source silences the symptoms that follow from it.
inhibit_rules:
  # Webhooks do not get in.
  - source_matchers: [alertname = SendtrailServiceDown, service = gateway]
    target_matchers:
      - alertname =~ "Sendtrail(Silence|GatewayUnavailable|Signature.*|WebhookDisabled|.*Gaps.*|SendsMissing|EventsRecovered|ReconcilerBehind)"
  - source_matchers:
      - alertname =~ "Sendtrail(GatewayUnavailable|SignaturesRefused|WebhookDisabled)"
    target_matchers:
      - alertname =~ "Sendtrail(Silence|SignatureFailures|.*Gaps.*|SendsMissing|EventsRecovered|ReconcilerBehind)"
  - source_matchers: [alertname = SendtrailSignaturesRefused]
    target_matchers: ['alertname =~ "Sendtrail(SecretRotated|ReconcilerStuck)"']
  - source_matchers: [alertname = SendtrailSubscriptionMissing]
    target_matchers: ['alertname =~ "Sendtrail(.*Gaps.*|SendsMissing|ReconcilerBehind)"']
  - source_matchers: [alertname = SendtrailReconcilerStuck, 'cause =~ "no_webhook|ids_differ"']
    target_matchers: ['alertname =~ "Sendtrail(Silence|.*Gaps.*|SendsMissing)"']
  - source_matchers: [alertname = SendtrailServiceDown, service = gateway]
    target_matchers: [alertname = SendtrailReconcilerStuck, cause = ids_differ]
  - source_matchers: [alertname = SendtrailSilence]
    target_matchers: ['alertname =~ "Sendtrail(.*Gaps.*|EventsRecovered|LongSilence)"']

  # Kafka or Postgres is away, or a consumer is.
  - source_matchers: [alertname = SendtrailGatewayUnavailable]
    target_matchers: ['alertname =~ "Sendtrail(ConsumerBehind|ReplayStalled|ReconcilerStuck)"']
  - source_matchers: ['alertname =~ "Sendtrail(ServiceDown|ConsumerBehind)"', service = archiver]
    target_matchers: ['alertname =~ "Sendtrail(Reconciler.*|GapsNotClosing)"']
  - source_matchers: [alertname = SendtrailConsumerBehind, service = router]
    target_matchers: [alertname = SendtrailReplayStalled]
  - source_matchers: ['alertname =~ "Sendtrail(GatewayUnavailable|SendApiFailing|ConsumerBehind)"']
    target_matchers: [alertname = SendtrailPusherBehind]
  - source_matchers: [alertname = SendtrailRepairNeeded]
    target_matchers: ['alertname =~ "Sendtrail(ConsumerBehind|ReplayStalled)"', 'service =~ "router|"']
  - source_matchers: [alertname = SendtrailPositionLost, service = gap-monitor]
    target_matchers: ['alertname =~ "Sendtrail(.*Gaps.*|SendsMissing)"']

  # Recovery does not work, so gaps stay open.
  - source_matchers: [alertname = SendtrailServiceDown, service = reconciler]
    target_matchers: [alertname = SendtrailGapsNotClosing]
  - source_matchers: [alertname = SendtrailReconcilerStuck]
    target_matchers: ['alertname =~ "Sendtrail(GapsNotClosing|ReconcilerBehind)"']

  # The sender: Postgres is away, or Resend takes no mail.
  - source_matchers: [alertname = SendtrailSendApiFailing]
    target_matchers: ['alertname =~ "Sendtrail(ConsumerBehind|ReconcilerStuck|GapsNotClosing)"']
  - source_matchers: [alertname = SendtrailSendingStopped]
    target_matchers: ['alertname =~ "Sendtrail(SendingSlow|Messages.*|Silence)"']
  - source_matchers: [alertname = SendtrailSendingStopped, 'cause =~ "key_refused|unavailable"']
    target_matchers: [alertname = SendtrailReconcilerStuck, 'cause =~ "key_refused|failing"']

  # The same, told more urgently.
  - source_matchers: [alertname = SendtrailDiskAlmostFull]
    target_matchers: [alertname = SendtrailDiskFilling]
    equal: [store]
  - source_matchers: [alertname = SendtrailManyGaps]
    target_matchers: ['alertname =~ "Sendtrail(GapsNotClosing|GapsOpen)"']
  - source_matchers: [alertname = SendtrailGapsNotClosing]
    target_matchers: [alertname = SendtrailGapsOpen]
