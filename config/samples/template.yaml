# A PodTemplate gives whatever a pod can have. Commands run in its first container.
apiVersion: v1
kind: PodTemplate
metadata:
  name: scratch-space
  labels:
    commandrun.dev/usable: "true"
template:
  spec:
    automountServiceAccountToken: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      runAsGroup: 1000
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: main
        image: debian:12
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: scratch, mountPath: /scratch}
    volumes:
      - name: scratch
        emptyDir: {medium: Memory, sizeLimit: 64Mi}
---
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: from-template
spec:
  podTemplateName: scratch-space
  command: [df, -h, /scratch]
