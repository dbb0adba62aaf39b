# Scrapes a stack on this machine, at the default ports. The rules rely on the job's name, and on
# the label `service`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - thresholds.yml
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [127.0.0.1:9093]

scrape_configs:
  - job_name: sendtrail
    static_configs:
      - { targets: [127.0.0.1:8710], labels: { service: gateway } }
      - { targets: [127.0.0.1:8711], labels: { service: archiver } }
      - { targets: [127.0.0.1:8712], labels: { service: router } }
      - { targets: [127.0.0.1:8713], labels: { service: gap-monitor } }
      - { targets: [127.0.0.1:8714], labels: { service: reconciler } }
      - { targets: [127.0.0.1:8715], labels: { service: sender } }
      - { targets: [127.0.0.1:8717], labels: { service: pusher } }
