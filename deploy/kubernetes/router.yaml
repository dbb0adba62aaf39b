apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-router
spec:
  replicas: 2
  selector:
    matchLabels: { service: router }
  template:
    metadata:
      labels: { service: router }
    spec:
      containers:
        - name: sendtrail
          args: [run, router]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-router
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: router }
