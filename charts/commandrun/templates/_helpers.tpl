{{/* Short enough that the longest suffix still makes a valid Service name. */}}
{{- define "commandrun.name" -}}
{{- ternary .Release.Name (printf "%s-commandrun" .Release.Name) (contains "commandrun" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{/* Runner pods' NetworkPolicies admit the manager by the name label, so it is fixed. */}}
{{- define "commandrun.selector" -}}
app.kubernetes.io/name: commandrun
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "commandrun.labels" -}}
{{ include "commandrun.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "commandrun.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* {cpu: 1, memory: 1Gi} as cpu=1,memory=1Gi. toJson keeps a large number out of exponent form. */}}
{{- define "commandrun.quantities" -}}
{{- $pairs := list }}
{{- range $name, $quantity := . }}
{{- $pairs = append $pairs (printf "%s=%s" $name (toJson $quantity | trimAll "\"")) }}
{{- end }}
{{- join "," $pairs }}
{{- end }}

{{/* The rules that controller-gen wrote for .kind: ClusterRole for users' namespaces, Role for our own. */}}
{{- define "commandrun.generatedRules" -}}
{{- range .root.Files.Get "generated/role.yaml" | splitList "---\n" }}
{{- $role := fromYaml . }}
{{- if eq ($role.kind | default "") $.kind }}{{ toYaml $role.rules }}{{ end }}
{{- end }}
{{- end }}

{{/* Binds the manager to the role .role of kind .kind, in .namespace or else cluster-wide. */}}
{{- define "commandrun.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  {{- include "commandrun.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "commandrun.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* Gives the manager .rules, in .namespace or else cluster-wide. */}}
{{- define "commandrun.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "commandrun.metadata" . | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
{{ include "commandrun.binding" (merge (dict "kind" $kind "role" (printf "%s-%s" (include "commandrun.name" .root) .suffix)) .) }}
{{- end }}

{{/* The name, ending in .suffix if there is one; .namespace if there is one; ours and any .labels. */}}
{{- define "commandrun.metadata" -}}
name: {{ include "commandrun.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
{{- with .namespace }}
namespace: {{ . | quote }}
{{- end }}
labels:
  {{- include "commandrun.labels" .root | nindent 2 }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Where and as whom the pods with .selector run. */}}
{{- define "commandrun.placement" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- toYaml .selector | nindent 8 }}
{{- with .root.Values.podSecurityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field, $value := pick .root.Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* A further document with the disruption budget of .replicas pods with .selector, if they are to have one. */}}
{{- define "commandrun.budget" -}}
{{- if and .root.Values.podDisruptionBudget.enabled (gt (int .replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- toYaml .metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml .selector | nindent 6 }}
{{- end }}
{{- end }}
