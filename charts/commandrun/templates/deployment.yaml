{{- $archive := .Values.archive | default dict }}
{{- if and $archive.url (not .Values.streams.enabled) }}
{{- fail "archive.url needs streams.enabled=true, since logs and artifacts are read through that API" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "commandrun.metadata" (dict "root" . "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "commandrun.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "commandrun.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "commandrun.name" . }}
      containers:
        - name: manager
          image: {{ include "commandrun.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect
            - --agent-image=$(AGENT_IMAGE)
            - --agent-image-pull-policy={{ .Values.image.pullPolicy }}
            {{- with .Values.runner.imagePullSecrets }}
            - --agent-image-pull-secrets={{ join "," . }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            - --default-requests={{ include "commandrun.quantities" .Values.runner.resources.requests }}
            - --default-limits={{ include "commandrun.quantities" .Values.runner.resources.limits }}
            - --default-ttl-seconds={{ int64 .Values.runner.ttlSecondsAfterFinished }}
            {{- with .Values.runner.pod }}
            {{- range $key := keys (.labels | default dict) (.annotations | default dict) }}
            {{- if and (regexMatch `^(commandrun\.dev/.*|karpenter\.sh/do-not-disrupt|cluster-autoscaler\.kubernetes\.io/safe-to-evict)$` $key) (ne $key "commandrun.dev/keep-passwd") }}
            {{- fail (printf "runner.pod: %s is set by CommandRun itself: remove it" $key) }}
            {{- end }}
            {{- end }}
            {{- /* The kubelet would expand a $(NAME) in an annotation. */}}
            - {{ printf "--runner-pod=%s" (toJson . | replace "$" "$$") | toJson }}
            {{- end }}
            - --stored-output-limit={{ .Values.storedOutputLimit | default "512Mi" }}
            {{- with $archive.url }}
            - {{ printf "--archive-url=%s" (replace "$" "$$" .) | toJson }}
            - --archive-max-bytes={{ $archive.maxBytes | default "2Gi" }}
            - --archive-namespace-limit={{ $archive.namespaceLimit | default "100Gi" }}
            - --archive-move-after={{ int64 ($archive.moveAfterSeconds | default 300) }}s
            {{- end }}
            - --dns-cidrs={{ join "," .Values.network.dnsCIDRs }}
            {{- with .Values.network.clusterCIDRs }}
            - --cluster-cidrs={{ join "," . }}
            {{- end }}
            - --health-probe-bind-address=:8081
            - --metrics-bind-address={{ ternary ":8443" "0" .Values.metrics.enabled }}
            - --streams-bind-address={{ ternary ":9443" "" .Values.streams.enabled }}
            {{- if .Values.streams.enabled }}
            - --streams-service={{ include "commandrun.name" . }}-streams
            {{- end }}
            - --zap-log-level={{ .Values.logLevel }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- /* A variable, so that Kustomize's `images` can rewrite it with the container's own. */}}
            - name: AGENT_IMAGE
              value: {{ include "commandrun.image" . | quote }}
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
          {{- with $archive.secretName }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          volumeMounts: [{name: archive, mountPath: /etc/archive, readOnly: true}]
          {{- end }}
          ports:
            - {name: health, containerPort: 8081}
            - {name: probe, containerPort: 9418}
            - {name: announce, containerPort: 9419}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: 8443}
            {{- end }}
            {{- if .Values.streams.enabled }}
            - {name: streams, containerPort: 9443}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- with $archive.secretName }}
      volumes: [{name: archive, secret: {secretName: {{ quote . }}}}]
      {{- end }}
      {{- $selector := include "commandrun.selector" . | fromYaml }}
      {{- include "commandrun.placement" (dict "root" . "selector" $selector) | nindent 6 }}
{{- $metadata := include "commandrun.metadata" (dict "root" . "namespace" .Release.Namespace) | fromYaml }}
{{- include "commandrun.budget" (dict "root" . "replicas" .Values.replicaCount "metadata" $metadata "selector" $selector) }}
