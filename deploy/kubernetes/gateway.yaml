apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-gateway
spec:
  replicas: 2
  selector:
    matchLabels: { service: gateway }
  template:
    metadata:
      labels: { service: gateway }
    spec:
      containers:
        - name: sendtrail
          args: [run, gateway]
          env:
            - name: RESEND_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: { name: sendtrail, key: RESEND_WEBHOOK_SECRET }
          ports:
            - { name: http, containerPort: 8700 }
          # Requests keep coming until every proxy has heard that the pod is leaving.
          lifecycle:
            preStop:
              exec: { command: [sleep, "10"] }
---
apiVersion: v1
kind: Service
metadata:
  name: sendtrail-gateway
spec:
  selector: { app.kubernetes.io/name: sendtrail, service: gateway }
  ports:
    - { name: http, port: 8700, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sendtrail-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail, service: gateway }
