{{- /* Templates rather than a crds/ directory, which Helm never upgrades. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "generated/commandrun.dev_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
