apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-sender
spec:
  replicas: 2
  selector:
    matchLabels: { service: sender }
  template:
    metadata:
      labels: { service: sender }
    spec:
      containers:
        - name: sendtrail
          args: [run, sender]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
            - name: RESEND_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: { name: sendtrail, key: RESEND_WEBHOOK_SECRET }
            - name: RESEND_API_KEY
              valueFrom:
                secretKeyRef: { name: sendtrail, key: RESEND_API_KEY, optional: true }
          ports:
            - { name: http, containerPort: 8701 }
          # Requests keep coming until every proxy has heard that the pod is leaving.
          lifecycle:
            preStop:
              exec: { command: [sleep, "10"] }
---
apiVersion: v1
kind: Service
metadata:
  name: sendtrail-sender
spec:
  selector: { app.kubernetes.io/name: sendtrail, service: sender }
  ports:
    - { name: http, port: 8701, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-sender
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: sender }
