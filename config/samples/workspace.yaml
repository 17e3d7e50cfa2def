# Runs share the workspace's files. Those created together start in no set order.
apiVersion: commandrun.dev/v1alpha1
kind: CommandWorkspace
metadata:
  name: shared
spec:
  image: debian:12
  deleteAfterIdleSeconds: 3600
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: write-note
spec:
  workspaceName: shared
  script: echo "written by another run" >note.txt
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: read-note
spec:
  workspaceName: shared
  script: |
    until [[ -s note.txt ]]; do sleep 0.1; done
    cat note.txt
