apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendtrail-gateway
spec:
  template:
    spec:
      containers:
        - name: sendtrail
          # A new pod has to reach Kafka once, so a wrong setting stops a rollout.
          startupProbe:
            httpGet: { path: /readyz, port: ops }
          # After that it stays in the Service without Kafka. Otherwise all pods would leave at
          # once, and none would count the 503s that SendtrailGatewayUnavailable pages for.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
