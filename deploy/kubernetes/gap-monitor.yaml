apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-gap-monitor
spec:
  replicas: 2
  selector:
    matchLabels: { service: gap-monitor }
  template:
    metadata:
      labels: { service: gap-monitor }
    spec:
      containers:
        - name: sendtrail
          args: [run, gap-monitor]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-gap-monitor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: gap-monitor }
