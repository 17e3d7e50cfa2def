# Each warm pod serves one run and is then replaced.
apiVersion: commandrun.dev/v1alpha1
kind: CommandPool
metadata:
  name: warm
spec:
  image: busybox:1.35
  replicas: 2
  maxPods: 10
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: from-pool
spec:
  poolName: warm
  command: [hostname]
