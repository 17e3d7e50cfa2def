{{- define "gvList" -}}
<!-- Code generated from api/ by hack/generate.sh. DO NOT EDIT. -->

# API reference
{{ range $gv := . }}
All kinds are namespaced and belong to `{{ $gv.GroupVersionString }}`. `kubectl explain` gives the same text.
{{ range $gv.SortedKinds }}
- {{ $gv.TypeForKind . | markdownRenderTypeLink }}
{{- end }}
{{- range $gv.SortedTypes }}{{ if markdownShouldRenderType . }}{{ template "type" . }}{{ end }}{{ end }}
{{ end }}
{{- end -}}

{{- define "type" }}

## {{ .Name }}

{{ .Doc }}
{{- if .Members }}

| Field | Type | Meaning | Default | Validation |
| --- | --- | --- | --- | --- |
{{- range .Members }}{{ if ne .Name "metadata" }}
| `{{ .Name }}` | {{ markdownRenderType .Type }} | {{ template "cell" .Doc }} | {{ markdownRenderDefault .Default }} | {{ template "validation" .Validation }} |
{{- end }}{{ end }}
{{- else }}{{ with .Validation }}

{{ template "validation" . }}
{{- end }}{{ end }}
{{- end -}}

{{- define "cell" }}{{ . | trim | replace "\n" " " | replace "|" "\\|" }}{{ end -}}

{{- define "validation" }}{{ template "cell" (without . "Optional: {}" | join "; " | replace "Required: {}" "Required") }}{{ end -}}
