apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {commandrun.dev/usable: "true"}
  annotations: {commandrun.dev/release: {{ include "shop.release" . | quote }}}
spec:
  replicas: 2
  # The old pods serve until the new ones are ready, which is after the migration.
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: {{ .Release.Name | quote }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name | quote }}}}
    spec:
      containers:
        - name: app
          image: {{ .Values.image | quote }}
          envFrom: [{secretRef: {name: {{ .Values.databaseSecret | quote }}}}]
          ports: [{name: http, containerPort: {{ .Values.port }}}]
          readinessProbe: {httpGet: {path: {{ .Values.readinessPath | quote }}, port: http}, periodSeconds: 1, timeoutSeconds: 5}
          # A pod gets requests for a moment after its deletion has begun.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
spec:
  selector: {app: {{ .Release.Name | quote }}}
  ports: [{port: 80, targetPort: {{ .Values.port }}}]
