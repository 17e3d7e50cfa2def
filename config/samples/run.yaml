apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: hello
spec:
  image: busybox:1.35
  command: [sh, -c, 'echo "hello from $(hostname), on $(uname -sr)"']
