apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-pusher
spec:
  replicas: 2
  selector:
    matchLabels: { service: pusher }
  template:
    metadata:
      labels: { service: pusher }
    spec:
      containers:
        - name: sendtrail
          args: [run, pusher]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-pusher
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: pusher }
