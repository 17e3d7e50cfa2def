# Code generated from charts/commandrun by hack/generate.sh. DO NOT EDIT.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: commandrun
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: commandrun-manager
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    - namespaces
    - secrets
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - limitranges
    - podtemplates
    - resourcequotas
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - persistentvolumeclaims
    verbs:
    - create
    - get
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - create
    - delete
    - get
    - list
    - patch
    - watch
  - apiGroups:
    - apps
    resources:
    - daemonsets
    - deployments
    - statefulsets
    verbs:
    - get
  - apiGroups:
    - batch
    resources:
    - cronjobs
    - jobs
    verbs:
    - get
  - apiGroups:
    - commandrun.dev
    resources:
    - commandpools
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - commandrun.dev
    resources:
    - commandpools/status
    - commandworkspaces/status
    verbs:
    - update
  - apiGroups:
    - commandrun.dev
    resources:
    - commandruns
    verbs:
    - delete
    - get
    - list
    - watch
  - apiGroups:
    - commandrun.dev
    resources:
    - commandruns/status
    verbs:
    - patch
    - update
  - apiGroups:
    - commandrun.dev
    resources:
    - commandworkspaces
    verbs:
    - delete
    - get
    - list
    - patch
    - watch
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - networking.k8s.io
    resources:
    - networkpolicies
    verbs:
    - create
    - get
    - list
    - patch
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: commandrun-manager
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: commandrun-manager
subjects:
  - kind: ServiceAccount
    name: commandrun
    namespace: "commandrun-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: commandrun-auth-delegator
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - kind: ServiceAccount
    name: commandrun
    namespace: "commandrun-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: commandrun-state
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - create
    - get
    - update
  - apiGroups:
    - ""
    resources:
    - namespaces
    - pods/proxy
    verbs:
    - get
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - create
    - deletecollection
    - get
  - apiGroups:
    - ""
    resources:
    - secrets
    verbs:
    - create
    - get
    - list
    - update
    - watch
  - apiGroups:
    - ""
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
    - get
    - update
  - apiGroups:
    - networking.k8s.io
    resources:
    - networkpolicies
    verbs:
    - create
    - delete
    - get
    - list
    - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: commandrun-state
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: commandrun-state
subjects:
  - kind: ServiceAccount
    name: commandrun
    namespace: "commandrun-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: commandrun-viewer
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
    rbac.authorization.k8s.io/aggregate-to-view: "true"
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
  name: commandrun-editor
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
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
  name: commandrun-agent-platform
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: commandrun-created-by
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [commandrun.dev], apiVersions: ["*"], resources: [commandruns], operations: [CREATE, UPDATE]}
  variables:
    - name: creator
      expression: object.metadata.?annotations[?'commandrun.dev/created-by']
    - name: isRestore
      expression: >-
        (request.userInfo.username.startsWith('system:serviceaccount:') || object.metadata.?labels[?'velero.io/restore-name'].hasValue()) &&
        authorizer.requestResource.subresource('status').check('update').allowed()
  validations:
    - expression: >-
        oldObject != null || !variables.creator.hasValue() || variables.creator.value() == request.userInfo.username || variables.isRestore
      messageExpression: >-
        'the annotation commandrun.dev/created-by must be your own user name, ' + request.userInfo.username + ': correct it, or leave it out'
    - expression: oldObject == null || variables.creator == oldObject.metadata.?annotations[?'commandrun.dev/created-by']
      message: the annotation commandrun.dev/created-by cannot be added, changed or removed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: commandrun-created-by
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
spec:
  policyName: commandrun-created-by
  validationActions: [Deny]
