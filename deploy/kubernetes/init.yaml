apiVersion: batch/v1
kind: Job
metadata:
  name: sendtrail-init
spec:
  # A Job cannot be changed. This one removes itself, so that the next apply makes it anew.
  ttlSecondsAfterFinished: 120
  backoffLimit: 10
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: sendtrail
          args: [init]
          env:
            - name: SENDTRAIL_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: sendtrail, key: SENDTRAIL_DATABASE_URL }
