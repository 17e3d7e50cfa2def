# Code generated from charts/commandrun by hack/generate.sh. DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/instance: commandrun
    app.kubernetes.io/name: commandrun
  name: commandrun
  namespace: commandrun-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: commandrun
      app.kubernetes.io/name: commandrun
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: commandrun
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: commandrun
      app.kubernetes.io/instance: commandrun
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: commandrun
        app.kubernetes.io/name: commandrun
    spec:
      serviceAccountName: commandrun
      containers:
        - name: manager
          image: "localhost/commandrun:dev"
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --agent-image=$(AGENT_IMAGE)
            - --agent-image-pull-policy=IfNotPresent
            - --default-requests=cpu=10m,ephemeral-storage=0,memory=128Mi
            - --default-limits=cpu=2,ephemeral-storage=10Gi,memory=1Gi
            - --default-ttl-seconds=-1
            - --stored-output-limit=512Mi
            - --dns-cidrs=169.254.20.10/32
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
            - --streams-bind-address=:9443
            - --streams-service=commandrun-streams
            - --zap-log-level=info
          env:
            - name: AGENT_IMAGE
              value: "localhost/commandrun:dev"
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IPS
              valueFrom:
                fieldRef: {fieldPath: status.podIPs}
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: health, containerPort: 8081}
            - {name: probe, containerPort: 9418}
            - {name: announce, containerPort: 9419}
            - {name: metrics, containerPort: 8443}
            - {name: streams, containerPort: 9443}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: commandrun
              app.kubernetes.io/name: commandrun
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: commandrun-streams
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
rules:
  - apiGroups:
    - apiregistration.k8s.io
    resourceNames:
    - v1alpha1.streams.commandrun.dev
    resources:
    - apiservices
    verbs:
    - get
    - create
    - patch
    - delete
  - apiGroups:
    - rbac.authorization.k8s.io
    resourceNames:
    - commandrun-streams
    resources:
    - clusterroles
    verbs:
    - get
  - apiGroups:
    - ""
    resourceNames:
    - extension-apiserver-authentication
    resources:
    - configmaps
    verbs:
    - get
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: commandrun-streams
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: commandrun-streams
subjects:
  - kind: ServiceAccount
    name: commandrun
    namespace: "commandrun-system"
---
apiVersion: v1
kind: Service
metadata:
  name: commandrun-streams
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
spec:
  selector:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
  ports:
    - {name: https, port: 443, targetPort: streams}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: commandrun-metrics-reader
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: v1
kind: Service
metadata:
  name: commandrun-metrics
  namespace: "commandrun-system"
  labels:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: commandrun
    app.kubernetes.io/instance: commandrun
  ports:
    - {name: metrics, port: 8443, targetPort: metrics}
