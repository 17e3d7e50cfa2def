---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: commandworkspaces.commandrun.dev
spec:
  group: commandrun.dev
  names:
    categories:
    - commandrun-all
    kind: CommandWorkspace
    listKind: CommandWorkspaceList
    plural: commandworkspaces
    shortNames:
    - cmdws
    singular: commandworkspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.podName
      name: Pod
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CommandWorkspace is one pod that many runs share, so that files and background processes last
          between them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec describes the pod. Only the two idle times can change.
            properties:
              cloneFrom:
                description: |-
                  cloneFrom names a workspace whose kept directories this one starts with a copy of. Each field that is
                  unset here comes from there too, except the two idle times.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              deleteAfterIdleSeconds:
                description: |-
                  deleteAfterIdleSeconds deletes the workspace, with its files, after this long without a run or
                  a file transfer. It is off by default.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              env:
                description: env is given to every run, below the run's own. It may
                  hold 16384 characters.
                items:
                  description: EnvVar is one environment variable.
                  properties:
                    name:
                      description: name is any printable ASCII except "=".
                      maxLength: 256
                      pattern: ^[ -<>-~]+$
                      type: string
                    value:
                      description: 'value is literal: $(VAR) is not expanded.'
                      type: string
                    valueFrom:
                      description: valueFrom takes the value from an object labelled
                        commandrun.dev/usable=true.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMapKeyRef:
                          description: configMapKeyRef is a key of a ConfigMap.
                          properties:
                            key:
                              description: key within its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            optional:
                              description: optional leaves the variable unset when
                                the object or the key is missing, instead of waiting.
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                        secretKeyRef:
                          description: secretKeyRef is a key of a Secret. A value
                            of six bytes or more is masked as *** in the output.
                          properties:
                            key:
                              description: key within its data.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              type: string
                            name:
                              description: name of the object.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            optional:
                              description: optional leaves the variable unset when
                                the object or the key is missing, instead of waiting.
                              type: boolean
                          required:
                          - key
                          - name
                          type: object
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              image:
                description: |-
                  image is the container image to run in. Its entrypoint is not used and it needs no shell.
                  Alone, it gives a pod that passes the restricted Pod Security level and has no token. Beside
                  podTemplateName or workload, it replaces the image of the container that commands run in.
                maxLength: 512
                pattern: ^[!-~]+$
                type: string
              keepPaths:
                description: |-
                  keepPaths are further directories that last as /workspace does. Each starts with what the image
                  has there.
                items:
                  maxLength: 256
                  pattern: ^/[^:\x00-\x1f]+$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              network:
                description: |-
                  network is what the pod may reach, with image, podTemplateName or workload. Public, the default, allows
                  DNS and public addresses. None allows nothing, and is refused where the cluster does not
                  enforce NetworkPolicies. Cluster leaves it to the namespace's own
                  policies, and needs the namespace label commandrun.dev/allow-cluster-network=true. With a
                  workload, Cluster is the default and needs no label.
                enum:
                - Public
                - None
                - Cluster
                type: string
              podTemplateName:
                description: |-
                  podTemplateName names a PodTemplate in this namespace that is labelled
                  commandrun.dev/usable=true. Commands run in its first container.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              poolName:
                description: poolName names a CommandPool to take a warm pod from.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              resources:
                description: |-
                  resources of the container. What is left out comes from the namespace's LimitRange, or else
                  from the installation's defaults. Beside podTemplateName or workload, it fills in what that leaves open.
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE]|[eE][0-9])?$
                      x-kubernetes-int-or-string: true
                    description: 'limits are the most that the container may use,
                      for example `memory: 1Gi`.'
                    maxProperties: 16
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE]|[eE][0-9])?$
                      x-kubernetes-int-or-string: true
                    description: 'requests are what the scheduler reserves, for example
                      `cpu: 100m`.'
                    maxProperties: 16
                    type: object
                type: object
              runAs:
                description: |-
                  runAs is the user: image (the image's own), root, a name in the image's passwd file, or UID[:GID].
                  Unset, it is 65532 (on OpenShift, the namespace's first user), and a template or workload keeps its own.
                  Root, a name, and an image whose user is root or not a number need the namespace label
                  commandrun.dev/allow-root=true. On a run in a pool or a workspace it is the user of that run
                  alone, and needs a pod whose runAs is root or a name.
                maxLength: 64
                pattern: ^([a-zA-Z_][-a-zA-Z0-9_.]*|[0-9]{1,10}(:[0-9]{1,10})?)$
                type: string
              storage:
                description: |-
                  storage puts /workspace, /home/commandrun and keepPaths on a PersistentVolumeClaim, so that
                  they outlive the pod. The claim is deleted with the workspace.
                properties:
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: size is the capacity to request, for example 10Gi.
                    pattern: ^[0-9]{1,18}(\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE]|[eE][0-9])?$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: storageClassName is the claim's class. Without it
                      the cluster's default applies.
                    maxLength: 253
                    type: string
                required:
                - size
                type: object
              suspendAfterIdleSeconds:
                description: |-
                  suspendAfterIdleSeconds stops the pod after this long without a run or a file transfer. The
                  next one starts it again. It needs storage and is off by default.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              workingDir:
                description: |-
                  workingDir is where runs start, and relative paths of files. It is made if it is missing, and an
                  absolute one other than / is kept as if it were in keepPaths. The default is /workspace; with
                  workload, or runAs image, root or a name, it is the image's own directory unless that is /.
                maxLength: 256
                pattern: ^[^:\x00-\x1f]*$
                type: string
              workload:
                description: |-
                  workload gives the workspace a pod with an application's own image, variables, volumes, service
                  account, sidecars and network.
                properties:
                  container:
                    description: |-
                      container is the one whose settings commands get. The default is the one that kubectl would choose:
                      that of the annotation kubectl.kubernetes.io/default-container, or else the first.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  kind:
                    description: kind is Deployment, StatefulSet, DaemonSet, Job or
                      CronJob.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    - Job
                    - CronJob
                    type: string
                  name:
                    description: name of the workload.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: set exactly one of image, podTemplateName, workload and poolName,
                or leave that to cloneFrom; image can also go with podTemplateName
                or workload
              rule: '((has(self.image) || has(self.podTemplateName) || has(self.workload))
                ? !has(self.poolName) : has(self.poolName) || has(self.cloneFrom))
                && !(has(self.podTemplateName) && has(self.workload))'
            - message: 'resources, network and runAs go only with image, podTemplateName
                or workload: set them on the pool instead'
              rule: '!has(self.poolName) || !(has(self.resources) || has(self.network)
                || has(self.runAs))'
            - message: 'a warm pod cannot keep further directories: use keepPaths,
                or a workingDir outside /workspace, with image or podTemplateName'
              rule: '!has(self.poolName) || !(has(self.keepPaths) || (has(self.workingDir)
                && self.workingDir.startsWith(''/'') && self.workingDir != ''/'' &&
                !(self.workingDir + ''/'').startsWith(''/workspace/'')))'
            - message: 'a workspace''s env may hold 16384 characters: take larger
                values from a ConfigMap'
              rule: '!has(self.env) || self.env.map(e, size(e.name) + (has(e.value)
                ? size(e.value) : 100)).sum() <= 16384'
            - message: give each variable of env a value or a valueFrom, not both
              rule: '!has(self.env) || self.env.all(e, !has(e.valueFrom) || !has(e.value))'
            - message: 'a warm pod cannot mount a new volume: use storage with image
                or podTemplateName, not poolName'
              rule: '!has(self.poolName) || !has(self.storage)'
            - message: suspendAfterIdleSeconds needs storage, or suspending would
                lose the files
              rule: '!has(self.suspendAfterIdleSeconds) || has(self.storage)'
            - message: 'the spec is immutable, except suspendAfterIdleSeconds and
                deleteAfterIdleSeconds: create a workspace with a new name'
              rule: '(has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image
                : !has(oldSelf.image)) && (has(self.podTemplateName) ? has(oldSelf.podTemplateName)
                && self.podTemplateName == oldSelf.podTemplateName : !has(oldSelf.podTemplateName))
                && (has(self.workload) ? has(oldSelf.workload) && self.workload ==
                oldSelf.workload : !has(oldSelf.workload)) && (has(self.poolName)
                ? has(oldSelf.poolName) && self.poolName == oldSelf.poolName : !has(oldSelf.poolName))
                && (has(self.cloneFrom) ? has(oldSelf.cloneFrom) && self.cloneFrom
                == oldSelf.cloneFrom : !has(oldSelf.cloneFrom)) && (has(self.resources)
                ? has(oldSelf.resources) && self.resources == oldSelf.resources :
                !has(oldSelf.resources)) && (has(self.network) ? has(oldSelf.network)
                && self.network == oldSelf.network : !has(oldSelf.network)) && (has(self.runAs)
                ? has(oldSelf.runAs) && self.runAs == oldSelf.runAs : !has(oldSelf.runAs))
                && (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env :
                !has(oldSelf.env)) && (has(self.workingDir) ? has(oldSelf.workingDir)
                && self.workingDir == oldSelf.workingDir : !has(oldSelf.workingDir))
                && (has(self.keepPaths) ? has(oldSelf.keepPaths) && self.keepPaths
                == oldSelf.keepPaths : !has(oldSelf.keepPaths)) && (has(self.storage)
                ? has(oldSelf.storage) && self.storage == oldSelf.storage : !has(oldSelf.storage))'
          status:
            default:
              observedGeneration: -1
            description: status says whether the workspace takes runs.
            properties:
              claimName:
                description: claimName is the PersistentVolumeClaim that holds the
                  files, with storage.
                type: string
              claimUID:
                description: claimUID tells that claim from a later one with the same
                  name.
                type: string
              clone:
                description: clone says where a workspace with cloneFrom came from.
                properties:
                  copied:
                    description: copied is set once the copy is whole. It is never
                      made again.
                    type: boolean
                  failure:
                    description: failure says why the copy was given up. The workspace
                      then stays Refused.
                    type: string
                  maskedSecrets:
                    description: maskedSecrets are the Secrets' keys that the source
                      had been given, as NAME/KEY with commas between.
                    type: string
                  notices:
                    description: notices name what was left out of the copy, or changed
                      while it was read.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  sourceUID:
                    description: sourceUID tells the source from a later workspace
                      with the same name.
                    type: string
                  spec:
                    description: spec is the workspace's own, completed from that
                      of the source. It stays when the source is deleted.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - sourceUID
                - spec
                type: object
              conditions:
                description: |-
                  conditions are Ready, with the reason Ready, Pending, Suspended, Refused, PodLost or
                  StorageLost; Reconciling while it is Pending; and Stalled for the last three.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              idleSince:
                description: idleSince is when a workspace that has no pod now was
                  last used.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes, or -1 before the first.
                format: int64
                type: integer
              observedResume:
                description: observedResume is the last value of the commandrun.dev/resume
                  annotation that was acted on.
                type: string
              podName:
                description: podName is the pod that holds the workspace, from when
                  it is first ready.
                type: string
              podUID:
                description: podUID tells that pod from a later one with the same
                  name.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
