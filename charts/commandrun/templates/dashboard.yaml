{{- if .Values.metrics.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "dashboard" "namespace" .Release.Namespace "labels" .Values.metrics.dashboard.labels) | nindent 2 }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
