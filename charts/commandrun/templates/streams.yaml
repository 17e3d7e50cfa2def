{{- if .Values.streams.enabled }}
{{- $apiService := "v1alpha1.streams.commandrun.dev" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "streams" "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selector:
    {{- include "commandrun.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: streams}
---
{{- /* The manager sets caBundle. Left behind without a server, this would block every namespace's deletion. */}}
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ $apiService }}
  labels:
    {{- include "commandrun.labels" . | nindent 4 }}
spec:
  group: streams.commandrun.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 10
  service:
    name: {{ include "commandrun.name" . }}-streams
    namespace: {{ .Release.Namespace | quote }}
    port: 443
---
{{- $rule := dict "apiGroups" (list "apiregistration.k8s.io") "resources" (list "apiservices") "resourceNames" (list $apiService) "verbs" (list "get" "patch") }}
{{ include "commandrun.grant" (dict "root" . "suffix" "streams" "rules" (toYaml (list $rule))) }}
---
{{ include "commandrun.binding" (dict "root" . "suffix" "auth-reader" "namespace" "kube-system" "kind" "Role" "role" "extension-apiserver-authentication-reader") }}
{{- end }}
