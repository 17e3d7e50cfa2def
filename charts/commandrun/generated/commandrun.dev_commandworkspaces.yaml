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
              deleteAfterIdleSeconds:
                description: |-
                  deleteAfterIdleSeconds deletes the workspace, with its files, after this long without a run or
                  a file transfer. It is off by default.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              image:
                description: |-
                  image is the container image to run in. Its entrypoint is not used and it needs no shell.
                  The pod passes the restricted Pod Security level, runs as user 65532 (on OpenShift, as the
                  namespace's first user) and has no token.
                maxLength: 512
                pattern: ^[!-~]+$
                type: string
              network:
                description: |-
                  network is what the pod may reach, with image or podTemplateName. Public, the default, allows
                  DNS and public addresses. None allows nothing, and is refused where the cluster does not
                  enforce NetworkPolicies. Cluster leaves it to the namespace's own
                  policies, and needs the namespace label commandrun.dev/allow-cluster-network=true.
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
                  resources of the container, with image. What is left out comes from the namespace's
                  LimitRange, or else from the installation's defaults.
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
              storage:
                description: |-
                  storage puts /workspace and the home directory on a PersistentVolumeClaim, so that they outlive
                  the pod. The claim is deleted with the workspace.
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
            type: object
            x-kubernetes-validations:
            - message: set exactly one of image, podTemplateName and poolName
              rule: '(has(self.image) ? 1 : 0) + (has(self.podTemplateName) ? 1 :
                0) + (has(self.poolName) ? 1 : 0) == 1'
            - message: 'resources goes only with image: set it on the template or
                pool instead'
              rule: '!has(self.resources) || has(self.image)'
            - message: 'network goes only with image or podTemplateName: set it on
                the pool instead'
              rule: '!has(self.poolName) || !has(self.network)'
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
                && (has(self.poolName) ? has(oldSelf.poolName) && self.poolName ==
                oldSelf.poolName : !has(oldSelf.poolName)) && (has(self.resources)
                ? has(oldSelf.resources) && self.resources == oldSelf.resources :
                !has(oldSelf.resources)) && (has(self.network) ? has(oldSelf.network)
                && self.network == oldSelf.network : !has(oldSelf.network)) && (has(self.storage)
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
