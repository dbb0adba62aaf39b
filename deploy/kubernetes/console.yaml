apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-console
spec:
  replicas: 1
  selector:
    matchLabels: { service: console }
  template:
    metadata:
      labels: { service: console }
    spec:
      containers:
        - name: sendtrail
          args: [run, console]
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
            - { name: http, containerPort: 8702 }
            - { name: portal, containerPort: 8704 }
---
apiVersion: v1
kind: Service
metadata:
  name: sendtrail-console
spec:
  selector: { app.kubernetes.io/name: sendtrail, service: console }
  ports:
    - { name: http, port: 8702, targetPort: http }
---
# The tenants' portal and the HTTP API, without the console's own pages.
apiVersion: v1
kind: Service
metadata:
  name: sendtrail-portal
spec:
  selector: { app.kubernetes.io/name: sendtrail, service: console }
  ports:
    - { name: http, port: 8704, targetPort: portal }
