# Apart from alerts.test.yml, since a week at that file's interval takes too long.
rule_files: [thresholds.yml, alerts.yml]
evaluation_interval: 30m
group_eval_order: [sendtrail-thresholds, sendtrail-gateway]

tests:
  - name: A day that was also silent a week ago does not page
    interval: 2m
    input_series:
      - series: sendtrail_gateway_requests_total{outcome="accepted"}
        values: 0x719 0+10x4320 43200x720
    alert_rule_test:
      - { eval_time: 170h, alertname: SendtrailSilence }
      - { eval_time: 174h, alertname: SendtrailSilence }
