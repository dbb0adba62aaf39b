apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-archiver
spec:
  replicas: 2
  selector:
    matchLabels: { service: archiver }
  template:
    metadata:
      labels: { service: archiver }
    spec:
      containers:
        - name: sendtrail
          args: [run, archiver]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-archiver
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: archiver }
