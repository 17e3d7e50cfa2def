{{- if .Values.metrics.enabled }}
{{- $component := dict "app.kubernetes.io/component" "metrics" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "metrics" "namespace" .Release.Namespace "labels" $component) | nindent 2 }}
spec:
  selector:
    {{- include "commandrun.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "metrics-reader") | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "commandrun.metadata" (dict "root" $ "namespace" $.Release.Namespace "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "commandrun.selector" $ | nindent 6 }}
      {{- toYaml $component | nindent 6 }}
  endpoints:
    - port: metrics
      scheme: https
      interval: {{ .interval }}
      # Keeps a pool's own namespace label from being renamed.
      honorLabels: true
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # Each replica signs its own metrics certificate.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}
{{- end }}
{{- end }}
