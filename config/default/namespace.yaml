apiVersion: v1
kind: Namespace
metadata:
  name: commandrun-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
