apiVersion: v1
kind: Namespace
metadata:
  name: sendtrail
  labels:
    pod-security.kubernetes.io/enforce: restricted
