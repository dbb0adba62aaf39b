apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-reconciler
spec:
  replicas: 1
  selector:
    matchLabels: { service: reconciler }
  template:
    metadata:
      labels: { service: reconciler }
    spec:
      containers:
        - name: sendtrail
          args: [run, reconciler]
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
