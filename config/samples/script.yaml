# A script that reads stdin and writes more than its cap: the status keeps the head and the tail.
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: script
spec:
  image: busybox:1.35
  script: |
    set -eu
    sort
    seq "$COUNT"
  stdin: |
    pear
    apple
  env:
    - {name: COUNT, value: "100000"}
  timeoutSeconds: 60
  idleTimeoutSeconds: 10
  output: {maxBytes: 200, retainSeconds: 60}
  ttlSecondsAfterFinished: 3600
