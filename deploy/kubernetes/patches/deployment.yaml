# What every service has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: sendtrail }
  # A new pod is not ready until the job has migrated, and the old one works on until then.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      terminationGracePeriodSeconds: 40 # the gateway's preStop, and then a drain of up to 20 s
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: sendtrail }
          matchLabelKeys: [service]
      containers:
        - name: sendtrail
          ports:
            - { name: ops, containerPort: 8710 }
          startupProbe:
            httpGet: { path: /healthz, port: ops }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: ops }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: ops }
            periodSeconds: 5
            timeoutSeconds: 5
