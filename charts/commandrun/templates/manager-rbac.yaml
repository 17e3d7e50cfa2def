apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "commandrun.metadata" (dict "root" . "namespace" .Release.Namespace) | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $rules := include "commandrun.generatedRules" (dict "root" . "kind" "ClusterRole") }}
{{- range .Values.watchNamespaces | default (list "") }}
---
{{ include "commandrun.grant" (dict "root" $ "suffix" "manager" "namespace" . "rules" $rules) }}
{{- end }}
---
{{ include "commandrun.grant" (dict "root" . "suffix" "state" "namespace" .Release.Namespace "rules" (include "commandrun.generatedRules" (dict "root" . "kind" "Role"))) }}
{{- if or .Values.streams.enabled .Values.metrics.enabled (not .Values.watchNamespaces) }}
---
{{ include "commandrun.binding" (dict "root" . "suffix" "auth-delegator" "kind" "ClusterRole" "role" "system:auth-delegator") }}
{{- end }}
