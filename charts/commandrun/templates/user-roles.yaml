{{- /* None of these writes status: a result comes from the manager alone. */}}
{{- $view := dict }}
{{- $edit := dict }}
{{- if .Values.rbac.aggregate }}
{{- /* `view` already reads pods' specs and logs; `edit` already creates pods and execs into them. */}}
{{- $view = dict "rbac.authorization.k8s.io/aggregate-to-view" "true" }}
{{- $edit = dict "rbac.authorization.k8s.io/aggregate-to-edit" "true" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "viewer" "labels" $view) | nindent 2 }}
rules:
  - apiGroups: [commandrun.dev]
    resources: [commandruns, commandpools, commandworkspaces]
    verbs: [get, list, watch]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "editor" "labels" $edit) | nindent 2 }}
rules:
  - apiGroups: [commandrun.dev]
    resources: [commandruns, commandpools, commandworkspaces]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [commandrun.dev]
    resources: [commandpools/scale]
    verbs: [get, update, patch]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/log, commandruns/processes, commandruns/proxy]
    verbs: [get]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/attach, commandworkspaces/portforward]
    verbs: [get, create]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/signal]
    verbs: [create]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandworkspaces/proxy]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "commandrun.metadata" (dict "root" . "suffix" "agent-platform") | nindent 2 }}
rules:
  - apiGroups: [commandrun.dev]
    resources: [commandruns, commandworkspaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/log, commandruns/processes, commandruns/proxy]
    verbs: [get]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/attach, commandworkspaces/portforward]
    verbs: [get, create]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandruns/signal]
    verbs: [create]
  - apiGroups: [streams.commandrun.dev]
    resources: [commandworkspaces/proxy]
    verbs: [get, create, update]
