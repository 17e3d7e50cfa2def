{{- $mcp := .Values.mcp | default dict }}
{{- if $mcp.enabled }}
{{- if not $mcp.namespace }}
{{- fail "mcp.namespace must name the namespace in which the MCP server makes workspaces" }}
{{- end }}
{{- if not $mcp.args }}
{{- fail "mcp.args must say what workspaces are made from, such as [--image=python:3.15] or [--pool=python]" }}
{{- end }}
{{- if not (or $mcp.tlsSecretName $mcp.allowPlaintext) }}
{{- fail "callers send the MCP server their tokens: set mcp.tlsSecretName, or mcp.allowPlaintext=true if a mesh or the network encrypts them" }}
{{- end }}
{{- $name := printf "%s-mcp" (include "commandrun.name" .) }}
{{- /* Not the manager's name label, which runner pods admit. */}}
{{- $selector := dict "app.kubernetes.io/name" "commandrun-mcp" "app.kubernetes.io/instance" .Release.Name }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (merge (dict "app.kubernetes.io/managed-by" .Release.Service) $selector) }}
{{- $replicas := $mcp.replicaCount | default 2 | int }}
{{- /* It has no rights. Its volume only tells the server where the API server is. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: mcp, port: 8080, targetPort: mcp}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $metadata.labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: mcp
          image: {{ include "commandrun.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/local/bin/kubectl-cmdrun, mcp]
          args:
            - --namespace={{ $mcp.namespace }}
            - --listen=:8080
            {{- if $mcp.tlsSecretName }}
            - --tls-cert-file=/etc/tls/tls.crt
            - --tls-key-file=/etc/tls/tls.key
            {{- else }}
            - --allow-plaintext
            {{- end }}
            {{- range $mcp.args }}
            - {{ replace "$" "$$" . | toJson }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: mcp, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: mcp, scheme: {{ if $mcp.tlsSecretName }}HTTPS{{ else }}HTTP{{ end }}}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- /* Calls keep coming until every node has taken the pod out of the Service. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            {{- toYaml ($mcp.resources | default dict) | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with $mcp.tlsSecretName }}
          volumeMounts: [{name: tls, mountPath: /etc/tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: {{ quote . }}}}]
          {{- end }}
      {{- include "commandrun.placement" (dict "root" . "selector" $selector) | nindent 6 }}
{{- include "commandrun.budget" (dict "root" . "replicas" $replicas "metadata" $metadata "selector" $selector) }}
{{- end }}
