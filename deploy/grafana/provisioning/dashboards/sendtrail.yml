apiVersion: 1
providers:
  - name: sendtrail
    folder: Sendtrail
    type: file
    options:
      path: /etc/grafana/dashboards
