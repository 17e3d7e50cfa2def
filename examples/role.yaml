# All that the plugin, the Go client, the MCP server and the Python package need in one namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent-platform
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: agent-platform
rules:
  - apiGroups: [commandrun.dev]
    resources: [commandruns, commandworkspaces]
    verbs: [create, get, list, watch, patch, delete]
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
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: agent-platform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: agent-platform
subjects:
  - kind: ServiceAccount
    name: agent-platform
