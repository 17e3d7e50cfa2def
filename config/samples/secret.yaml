# The label opens the Secret to everyone who may create runs here. The output reads "token: ***".
apiVersion: v1
kind: Secret
metadata:
  name: api-token
  labels:
    commandrun.dev/usable: "true"
stringData:
  token: not-a-real-token
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: with-secret
spec:
  image: busybox:1.35
  script: 'echo "token: $TOKEN"'
  env:
    - name: TOKEN
      valueFrom:
        secretKeyRef: {name: api-token, key: token}
