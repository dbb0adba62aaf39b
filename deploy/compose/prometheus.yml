global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/thresholds.yml
  - rules/alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# The rules rely on the job's name, and on the label `service`.
scrape_configs:
  - job_name: sendtrail
    static_configs:
      - { targets: ["gateway:8710"], labels: { service: gateway } }
      - { targets: ["archiver:8710"], labels: { service: archiver } }
      - { targets: ["router:8710"], labels: { service: router } }
      - { targets: ["gap-monitor:8710"], labels: { service: gap-monitor } }
      - { targets: ["reconciler:8710"], labels: { service: reconciler } }
      - { targets: ["sender:8710"], labels: { service: sender } }
      - { targets: ["pusher:8710"], labels: { service: pusher } }
      - { targets: ["console:8710"], labels: { service: console } }
