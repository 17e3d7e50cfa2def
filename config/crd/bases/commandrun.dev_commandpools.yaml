---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: commandpools.commandrun.dev
spec:
  group: commandrun.dev
  names:
    categories:
    - commandrun-all
    kind: CommandPool
    listKind: CommandPoolList
    plural: commandpools
    shortNames:
    - cmdpool
    singular: commandpool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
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
        description: CommandPool keeps unused pods warm. Each serves one run or one
          workspace and is then deleted.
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
            description: spec says which pods to keep warm. A change replaces the
              unused pods only.
            properties:
              image:
                description: |-
                  image is the container image to run in. Its entrypoint is not used and it needs no shell.
                  Alone, it gives a pod that passes the restricted Pod Security level and has no token. Beside
                  podTemplateName or workload, it replaces the image of the container that commands run in.
                maxLength: 512
                pattern: ^[!-~]+$
                type: string
              maxPods:
                default: 100
                description: |-
                  maxPods bounds the unused pods and those that serve a run, together. A pod that a workspace
                  takes leaves the pool, and one that only waits for the archive does not count.
                format: int32
                maximum: 5000
                minimum: 1
                type: integer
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
              replicas:
                default: 1
                description: replicas is how many unused pods to keep warm. With 0,
                  pods start only for waiting runs.
                format: int32
                maximum: 5000
                minimum: 0
                type: integer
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
            type: object
            x-kubernetes-validations:
            - message: set image, podTemplateName or both
              rule: has(self.image) || has(self.podTemplateName)
            - message: 'replicas cannot exceed maxPods: raise maxPods'
              rule: self.replicas <= self.maxPods
          status:
            default:
              observedGeneration: -1
            description: status says how many are warm.
            properties:
              conditions:
                description: |-
                  conditions are Ready, which is True when replicas pods are warm and otherwise says why not;
                  and Reconciling or Stalled while it is False.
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
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes, or -1 before the first.
                format: int64
                type: integer
              readyReplicas:
                description: readyReplicas is the number of unused pods whose agent
                  answers.
                format: int32
                type: integer
              replicas:
                description: replicas is the number of unused pods, warm or starting.
                format: int32
                type: integer
              selector:
                description: selector matches the pool's pods, for autoscalers.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
