{{- if .Values.streams.enabled }}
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
{{- /*
The manager registers the APIService, and withdraws it while the API server cannot reach it. This ClusterRole
owns it. The ConfigMap is read through it too, since some platforms refuse a binding in kube-system.
*/}}
{{- $name := printf "%s-streams" (include "commandrun.name" .) }}
{{- $rules := list
  (dict "apiGroups" (list "apiregistration.k8s.io") "resources" (list "apiservices") "resourceNames" (list "v1alpha1.streams.commandrun.dev") "verbs" (list "get" "create" "patch" "delete"))
  (dict "apiGroups" (list "rbac.authorization.k8s.io") "resources" (list "clusterroles") "resourceNames" (list $name) "verbs" (list "get"))
  (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "extension-apiserver-authentication") "verbs" (list "get" "list" "watch"))
}}
{{ include "commandrun.grant" (dict "root" . "suffix" "streams" "rules" (toYaml $rules)) }}
{{- end }}
