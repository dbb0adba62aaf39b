# What every pod has, the job's too.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: { app.kubernetes.io/name: sendtrail }
    spec:
      # The Service sendtrail-gateway would set SENDTRAIL_GATEWAY_PORT to tcp://..., and so on.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sendtrail
          image: sendtrail
          envFrom:
            - configMapRef: { name: sendtrail }
            - secretRef: { name: sendtrail-kafka }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 3Gi } # The sender keeps large requests here while they wait.
