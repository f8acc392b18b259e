apiVersion: v1
kind: Namespace
metadata:
  name: phigate
  labels:
    pod-security.kubernetes.io/enforce: restricted
