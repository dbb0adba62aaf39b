# A job for a Prometheus in the cluster, which must be allowed to list and watch these pods. The
# rules rely on the job's name, and on the label `service`.
scrape_configs:
  - job_name: sendtrail
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces: { names: [sendtrail] }
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
          - __meta_kubernetes_pod_phase
        regex: sendtrail;ops;Running
      - source_labels: [__meta_kubernetes_pod_label_service]
        target_label: service
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
