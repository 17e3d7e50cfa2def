{{/* It changes when the migration must run again, and only then. */}}
{{- define "shop.release" -}}
{{ list .Values.image .Values.migration | toJson | sha256sum | trunc 10 }}
{{- end }}
