# The files are on a claim, so the pod can stop while idle. It needs a default StorageClass or a
# PersistentVolume that fits. A hostPath volume ignores fsGroup, so let user 65532 write to it.
apiVersion: commandrun.dev/v1alpha1
kind: CommandWorkspace
metadata:
  name: durable
spec:
  image: debian:12
  storage: {size: 1Gi}
  suspendAfterIdleSeconds: 300
  deleteAfterIdleSeconds: 604800
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: keep-a-journal
spec:
  workspaceName: durable
  script: date | tee -a journal.txt
