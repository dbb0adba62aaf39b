# The numbers that are yours to change. The rules in alerts.yml read them.
groups:
  - name: sendtrail-thresholds
    rules:
      # Page at more open gaps than this.
      - record: sendtrail:threshold:gap_count
        expr: vector(100)
      # Or at more than this share of the last hour's sends, and more than this many.
      - record: sendtrail:threshold:gap_share
        expr: vector(0.05)
      - record: sendtrail:threshold:gap_share_min_count
        expr: vector(5)
      # Or when one has been open this long, in spite of recovery.
      - record: sendtrail:threshold:gap_open_seconds
        expr: vector(30 * 60)
      # Three quarters of the rates at which Resend may pause sending, over a day of this many sends.
      - record: sendtrail:threshold:bounce_rate
        expr: vector(0.03)
      - record: sendtrail:threshold:complaint_rate
        expr: vector(0.0006)
      - record: sendtrail:threshold:rate_min_sends
        expr: vector(100)
      # Silence pages in minutes if most of the last hour had this many webhooks each five minutes.
      - record: sendtrail:threshold:steady_events
        expr: vector(300)
      # It pages after an hour if that hour usually has this many.
      - record: sendtrail:threshold:usual_events
        expr: vector(20)
      # Warn when less than this share of a disk is free.
      - record: sendtrail:threshold:disk_free_share
        expr: vector(0.15)

      # Leave out a service that you do not run.
      - { record: sendtrail:expected, expr: vector(1), labels: { service: gateway } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: archiver } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: router } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: gap-monitor } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: reconciler } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: sender } }
      - { record: sendtrail:expected, expr: vector(1), labels: { service: pusher } }
