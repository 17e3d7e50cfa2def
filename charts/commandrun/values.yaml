# One image holds the manager, the agent and the kubectl plugin. Nodes pull it for every runner pod.
image:
  repository: localhost/commandrun
  # Empty means the chart's appVersion.
  tag: ""
  # A sha256:... digest, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Pull secrets of the manager, in the release's namespace: [{name: regcred}].
imagePullSecrets: []

# One replica leads; all of them serve logs and files.
replicaCount: 2
# Applies with two replicas or more.
podDisruptionBudget:
  enabled: true

# The namespaces to serve, which must exist. Empty means all.
watchNamespaces: []

crds:
  install: true
  # Keeps the definitions, and so every run, pool and workspace, after an uninstall.
  keep: true

rbac:
  # Adds the viewer role to the built-in `view`, and the editor role to `edit` and `admin`.
  aggregate: true

runner:
  # Names of the secrets, in each user's namespace, that pull the image above.
  imagePullSecrets: []
  # Where neither the spec nor a LimitRange says. A pod made from a template gets only the requests.
  resources:
    requests: {cpu: 10m, memory: 128Mi, ephemeral-storage: "0"}
    limits: {cpu: "2", memory: 1Gi, ephemeral-storage: 10Gi}
  # What every runner pod gets, also one from a template: runtimeClassName, hostUsers, nodeSelector,
  # tolerations, priorityClassName, labels and annotations.
  pod: {}
  # Deletes a finished run that sets no TTL of its own. -1 keeps it.
  ttlSecondsAfterFinished: -1

# How much output all results together may hold in etcd. Past it, new results in the namespaces that hold
# the most keep only an excerpt. Keep it under a quarter of etcd's quota.
storedOutputLimit: 512Mi

# Keeps full output and artifacts for as long as their run exists.
archive:
  # s3://BUCKET?region=REGION, gs://BUCKET or azblob://CONTAINER. Empty means no archive.
  url: ""
  # A Secret in the release's namespace. The manager gets its keys as variables, and as files in /etc/archive.
  secretName: ""
  # How much it takes of each stream, and of a run's artifacts together. At most 32Gi.
  maxBytes: 2Gi
  # How much it holds for one namespace.
  namespaceLimit: 100Gi
  # How long a finished run's status keeps long output before the archive takes it over.
  moveAfterSeconds: 300

# A ValidatingAdmissionPolicy keeps the annotation commandrun.dev/created-by true.
createdBy:
  enforce: true

# The manager's, for example for a cloud's workload identity.
serviceAccount:
  annotations: {}

network:
  # Resolvers that `network: Public` allows besides the cluster's own.
  dnsCIDRs: [169.254.20.10/32]
  # Public ranges that the cluster itself uses, which `network: Public` denies.
  clusterCIDRs: []

# The aggregated API for live input and output, signals, files and ports. Runs and their status work without it.
streams:
  enabled: true

# An MCP server over HTTP, as the Service RELEASE-mcp on port 8080. Each caller acts with its own token.
mcp:
  enabled: false
  # Where it makes workspaces.
  namespace: ""
  # Flags of `kubectl cmdrun mcp`, such as [--image=python:3.15, --delete-after-idle=2h].
  args: []
  # A Secret with tls.crt and tls.key, in the release's namespace.
  tlsSecretName: ""
  # Serves without TLS instead. Only where a mesh or the network encrypts callers' tokens.
  allowPlaintext: false
  replicaCount: 2
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 512Mi}

metrics:
  enabled: true
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# debug, info or error.
logLevel: info
# Further flags of the manager, such as --pprof-bind-address=127.0.0.1:6060.
extraArgs: []

# No CPU limit: throttling the manager would delay every run.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
