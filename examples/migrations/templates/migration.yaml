apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata:
  name: {{ .Release.Name }}-migrate-{{ include "shop.release" . }}
  labels: {app: {{ .Release.Name | quote }}}
  annotations:
    # Waits until the Deployment is of this release.
    commandrun.dev/release: {{ include "shop.release" . | quote }}
    # Keeps the record, so that a rollback finds the migration done.
    helm.sh/resource-policy: keep
spec:
  workload: {kind: Deployment, name: {{ .Release.Name | quote }}}
  command: {{ toJson .Values.migration.command }}
  timeoutSeconds: {{ .Values.migration.timeoutSeconds }}
