---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: commandruns.commandrun.dev
spec:
  group: commandrun.dev
  names:
    categories:
    - commandrun-all
    kind: CommandRun
    listKind: CommandRunList
    plural: commandruns
    shortNames:
    - cmdrun
    singular: commandrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].reason
      name: Verdict
      type: string
    - jsonPath: .status.exitCode
      name: Exit
      type: integer
    - jsonPath: .status.durationMilliseconds
      name: Duration-ms
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.podName
      name: Pod
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Succeeded")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CommandRun runs one command in a pod, at most once, and records how it ended.
          Wait for it with `kubectl wait --for=condition=Finished`, then read its status.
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
            description: spec says what to run and where. Only cancel and ttlSecondsAfterFinished
              can change.
            properties:
              artifacts:
                description: |-
                  artifacts are files and directories to keep in the archive when the command ends, however it ends.
                  A relative path starts in the working directory, and ~ is the home. They need the chart's archive.url.
                items:
                  maxLength: 256
                  pattern: ^[^\x00-\x1f]+$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              backgroundProcessPolicy:
                default: Keep
                description: |-
                  backgroundProcessPolicy is Keep or Kill, for processes that outlive a command in a workspace.
                  Elsewhere, and at any deadline or cancel, they always end with the run.
                enum:
                - Keep
                - Kill
                type: string
              cancel:
                description: cancel stops the command and keeps its result. It cannot
                  be taken back.
                type: boolean
              command:
                description: |-
                  command is the program and its arguments, passed literally: no shell reads them and $(VAR) is
                  not expanded. The program is found on the run's own PATH.
                items:
                  type: string
                maxItems: 4096
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              diagnostics:
                default: OnTimeout
                description: |-
                  diagnostics is OnTimeout, which records the processes at a deadline, or Sample, which also
                  samples what they wait on into status.waits.
                enum:
                - OnTimeout
                - Sample
                type: string
              env:
                description: env is laid over the variables of the image and of the
                  workspace. Of two with one name, the later wins.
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
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              idleTimeoutSeconds:
                description: idleTimeoutSeconds ends the command after both streams
                  were silent this long. Off by default.
                format: int32
                maximum: 604800
                minimum: 1
                type: integer
              image:
                description: |-
                  image is the container image to run in. Its entrypoint is not used and it needs no shell.
                  Alone, it gives a pod that passes the restricted Pod Security level and has no token. Beside
                  podTemplateName or workload, it replaces the image of the container that commands run in.
                maxLength: 512
                pattern: ^[!-~]+$
                type: string
              input:
                description: |-
                  input is Stream for a pipe or Terminal for a terminal, which a caller feeds through commandruns/attach.
                  It can have any size, and is never stored. A terminal has all its output on stdout.
                enum:
                - Stream
                - Terminal
                type: string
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
              output:
                default: {}
                description: output says how much of stdout and stderr the status
                  keeps.
                properties:
                  keep:
                    default: HeadAndTail
                    description: 'keep says which bytes survive the cap: HeadAndTail
                      (half each), Head or Tail.'
                    enum:
                    - HeadAndTail
                    - Head
                    - Tail
                    type: string
                  mask:
                    description: |-
                      mask set to false gives an attached reader the exact bytes, with the values of Secrets in them. The
                      status and the log stay masked.
                    type: boolean
                  maxBytes:
                    default: 100000
                    description: maxBytes is kept of each stream. With 0, no output
                      is stored in the API server.
                    format: int32
                    maximum: 262144
                    minimum: 0
                    type: integer
                  retainSeconds:
                    description: |-
                      retainSeconds is how long the pod keeps the full output of a truncated run that no archive has. Unset,
                      it is 300, and a workspace keeps the output for as long as the run exists and there is room.
                    format: int32
                    maximum: 604800
                    minimum: 0
                    type: integer
                  stderr:
                    default: Separate
                    description: stderr is Separate, or Merged to give both streams
                      one pipe so that their order is exact.
                    enum:
                    - Separate
                    - Merged
                    type: string
                type: object
              podTemplateName:
                description: |-
                  podTemplateName names a PodTemplate in this namespace that is labelled
                  commandrun.dev/usable=true. Commands run in its first container.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              poolName:
                description: poolName names a CommandPool that gives the run a warm
                  pod of its own.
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
              script:
                description: 'script runs by its #! line if it has one, else by bash
                  if the image has it, else by sh.'
                minLength: 1
                type: string
              startTimeoutSeconds:
                default: 300
                description: |-
                  startTimeoutSeconds is how long the run may wait, from its creation, for its pod and for
                  anything it names that does not exist yet.
                format: int32
                maximum: 604800
                minimum: 1
                type: integer
              stdin:
                description: |-
                  stdin is text written to the command while its output drains, then closed. Without it or input, the
                  command reads /dev/null. With script, it may hold 192 KiB together.
                type: string
              terminationGracePeriodSeconds:
                default: 2
                description: terminationGracePeriodSeconds is the time between SIGTERM
                  and SIGKILL at a deadline or cancel.
                format: int32
                maximum: 3600
                minimum: 0
                type: integer
              timeoutSeconds:
                default: 30
                description: 'timeoutSeconds is the hard deadline, from the command''s
                  start: 1 second to 7 days.'
                format: int32
                maximum: 604800
                minimum: 1
                type: integer
              ttlSecondsAfterFinished:
                description: |-
                  ttlSecondsAfterFinished deletes the run this long after it ends. Without it the installation's
                  default applies, which is to keep the run. A run from a workload has no default.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              workingDir:
                description: |-
                  workingDir is where the command starts. The default is the workspace's directory, or else the
                  container's own unless that is /, or else /workspace. A relative path starts there, and ~ is the home.
                maxLength: 1024
                type: string
              workload:
                description: |-
                  workload gives the run a new pod with an application's own image, variables, volumes, service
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
              workspaceName:
                description: workspaceName names a CommandWorkspace, whose pod and
                  files the run shares with others.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: set exactly one of command (a program and its arguments) and
                script (shell lines)
              optionalOldSelf: true
              rule: oldSelf.hasValue() || has(self.command) != has(self.script)
            - message: set exactly one of image, podTemplateName, workload, poolName
                and workspaceName; image can also go with podTemplateName or workload
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (has(self.podTemplateName) ? 1 : 0) + (has(self.workload)
                ? 1 : 0) + (has(self.image) && !has(self.podTemplateName) && !has(self.workload)
                ? 1 : 0) + (has(self.poolName) ? 1 : 0) + (has(self.workspaceName)
                ? 1 : 0) == 1'
            - message: 'resources goes only with image, podTemplateName or workload:
                set it on the pool or workspace instead'
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !has(self.resources) || !(has(self.poolName)
                || has(self.workspaceName))
            - message: 'network goes only with image, podTemplateName or workload:
                set it on the pool or workspace instead'
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !has(self.network) || !(has(self.poolName)
                || has(self.workspaceName))
            - message: set stdin (stored text) or input (fed by an attached caller),
                not both
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !has(self.input) || !has(self.stdin)
            - message: 'script and stdin may hold 192 KiB together: send more with
                input: Stream, as kubectl cmdrun run does with a pipe'
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (has(self.script) ? size(bytes(self.script))
                : 0) + (has(self.stdin) ? size(bytes(self.stdin)) : 0) <= 196608'
            - message: 'command, script, stdin and env may hold 229376 characters
                together: copy larger input into a workspace as a file'
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || (has(self.script) ? size(self.script) :
                0) + (has(self.stdin) ? size(self.stdin) : 0) + (has(self.command)
                ? self.command.map(a, size(a)).sum() : 0) + (has(self.env) ? self.env.map(e,
                size(e.name) + (has(e.value) ? size(e.value) : 100)).sum() : 0) <=
                229376'
            - message: give each variable of env a value or a valueFrom, not both
              optionalOldSelf: true
              rule: oldSelf.hasValue() || !has(self.env) || self.env.all(e, !has(e.valueFrom)
                || !has(e.value))
            - message: 'the spec is immutable, except ttlSecondsAfterFinished and
                cancel (false to true): create a run with a new name'
              rule: 'self == oldSelf || ((has(self.command) ? has(oldSelf.command)
                && self.command == oldSelf.command : !has(oldSelf.command)) && (has(self.script)
                ? has(oldSelf.script) && self.script == oldSelf.script : !has(oldSelf.script))
                && (has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image
                : !has(oldSelf.image)) && (has(self.podTemplateName) ? has(oldSelf.podTemplateName)
                && self.podTemplateName == oldSelf.podTemplateName : !has(oldSelf.podTemplateName))
                && (has(self.workload) ? has(oldSelf.workload) && self.workload ==
                oldSelf.workload : !has(oldSelf.workload)) && (has(self.artifacts)
                ? has(oldSelf.artifacts) && self.artifacts == oldSelf.artifacts :
                !has(oldSelf.artifacts)) && (has(self.poolName) ? has(oldSelf.poolName)
                && self.poolName == oldSelf.poolName : !has(oldSelf.poolName)) &&
                (has(self.workspaceName) ? has(oldSelf.workspaceName) && self.workspaceName
                == oldSelf.workspaceName : !has(oldSelf.workspaceName)) && (has(self.resources)
                ? has(oldSelf.resources) && self.resources == oldSelf.resources :
                !has(oldSelf.resources)) && (has(self.network) ? has(oldSelf.network)
                && self.network == oldSelf.network : !has(oldSelf.network)) && (has(self.runAs)
                ? has(oldSelf.runAs) && self.runAs == oldSelf.runAs : !has(oldSelf.runAs))
                && (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env :
                !has(oldSelf.env)) && (has(self.workingDir) ? self.workingDir : "")
                == (has(oldSelf.workingDir) ? oldSelf.workingDir : "") && (has(self.stdin)
                ? self.stdin : "") == (has(oldSelf.stdin) ? oldSelf.stdin : "") &&
                (has(self.input) ? has(oldSelf.input) && self.input == oldSelf.input
                : !has(oldSelf.input)) && self.timeoutSeconds == oldSelf.timeoutSeconds
                && (has(self.idleTimeoutSeconds) ? has(oldSelf.idleTimeoutSeconds)
                && self.idleTimeoutSeconds == oldSelf.idleTimeoutSeconds : !has(oldSelf.idleTimeoutSeconds))
                && self.startTimeoutSeconds == oldSelf.startTimeoutSeconds && self.terminationGracePeriodSeconds
                == oldSelf.terminationGracePeriodSeconds && self.backgroundProcessPolicy
                == oldSelf.backgroundProcessPolicy && self.output == oldSelf.output
                && self.diagnostics == oldSelf.diagnostics && (self.?cancel.orValue(false)
                || !oldSelf.?cancel.orValue(false)))'
          status:
            default:
              observedGeneration: -1
              verdict: Pending
            description: |-
              status is the result. It is written once, when the run ends. Afterwards only an archive changes it:
              to say what it holds, and to take over the output.
            properties:
              agentID:
                description: 'agentID is the binding: the one agent process that may
                  start the command.'
                type: string
              archive:
                description: archive says what the archive holds of the run.
                properties:
                  location:
                    description: |-
                      location is the prefix of the run's objects below archive.url. They are named stdout, stderr, and
                      artifact-0 and so on.
                    type: string
                  stderrBytes:
                    description: stderrBytes is how much of stderr it holds, from
                      the first byte.
                    format: int64
                    type: integer
                  stdoutBytes:
                    description: stdoutBytes is how much of stdout it holds, from
                      the first byte.
                    format: int64
                    type: integer
                required:
                - location
                type: object
              artifacts:
                description: artifacts say what the command left at each path of spec.artifacts,
                  in that order.
                items:
                  description: Artifact is what a command left at one path.
                  properties:
                    bytes:
                      description: bytes is the size of the file, or of that tar archive.
                      format: int64
                      type: integer
                    directory:
                      description: directory is set for one that is kept as a tar
                        archive of what it holds.
                      type: boolean
                    mode:
                      description: mode holds its permission bits.
                      format: int32
                      type: integer
                    modified:
                      description: modified is when it was last written.
                      format: date-time
                      type: string
                    path:
                      description: path is as in the spec.
                      type: string
                    problem:
                      description: problem says why it was not kept. Without one,
                        it is in the archive or on its way there.
                      type: string
                  required:
                  - path
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              backgroundProcessCount:
                description: backgroundProcessCount is how many processes outlived
                  the command, whether killed or kept.
                format: int32
                type: integer
              completionTime:
                description: completionTime is when the command ended, by the agent's
                  clock, or else when the run did.
                format: date-time
                type: string
              conditions:
                description: |-
                  conditions are Succeeded, whose reason is the verdict and whose message says what to do about
                  it; Finished, TimedOut and Truncated on every finished run; Reconciling while the run is
                  active; Stalled after a failure; and Archived on a finished run where there is an archive.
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
              durationMilliseconds:
                description: durationMilliseconds is how long the command ran.
                format: int64
                type: integer
              exitCode:
                description: |-
                  exitCode is the command's own; 128+n after signal n; 124 after a deadline; 127 when the
                  program was not found; 126 when it was not executable. It is unset when unknown.
                format: int32
                type: integer
              inputBytes:
                description: inputBytes is how many bytes of spec.input arrived for
                  the command.
                format: int64
                type: integer
              notices:
                description: notices are what the caller must know beside the result,
                  such as that the container was replaced.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes, or -1 before the first.
                format: int64
                type: integer
              podName:
                description: podName is the pod that the run is bound to.
                type: string
              podUID:
                description: podUID tells that pod from a later one with the same
                  name.
                type: string
              processes:
                description: processes are the run's first 32 processes at a deadline,
                  before the kill.
                items:
                  description: Process is one process of a run.
                  properties:
                    command:
                      description: command is its command line, masked and cut to
                        256 bytes.
                      type: string
                    parentPID:
                      description: parentPID is its parent's ID.
                      format: int32
                      type: integer
                    pid:
                      description: pid is its ID inside the container.
                      format: int32
                      type: integer
                    state:
                      description: state is running, sleeping, blocked, stopped or
                        zombie.
                      type: string
                    waitingOn:
                      description: waitingOn says in plain words what it waits for,
                        for example "reading a pipe".
                      type: string
                  required:
                  - command
                  - parentPID
                  - pid
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              signal:
                description: signal ended the command, for example SIGKILL.
                type: string
              startTime:
                description: startTime is when the command started, by the agent's
                  clock.
                format: date-time
                type: string
              stderr:
                description: stderr is the capped standard error.
                properties:
                  maskedCount:
                    description: maskedCount is how many values of Secrets were replaced
                      by *** in the whole stream.
                    format: int64
                    type: integer
                  omittedAt:
                    description: omittedAt is the offset in the stream of the first
                      dropped byte.
                    format: int64
                    type: integer
                  omittedBytes:
                    description: omittedBytes is how many bytes were dropped.
                    format: int64
                    type: integer
                  raw:
                    description: raw holds the kept bytes exactly, in base64, when
                      text had to replace some.
                    format: byte
                    type: string
                  text:
                    description: |-
                      text is the kept output. The line "[... N bytes omitted ...]" stands where bytes were dropped,
                      and U+FFFD for what JSON or YAML cannot carry.
                    type: string
                  totalBytes:
                    description: totalBytes is the length of the whole stream.
                    format: int64
                    type: integer
                type: object
              stdout:
                description: stdout is the capped standard output.
                properties:
                  maskedCount:
                    description: maskedCount is how many values of Secrets were replaced
                      by *** in the whole stream.
                    format: int64
                    type: integer
                  omittedAt:
                    description: omittedAt is the offset in the stream of the first
                      dropped byte.
                    format: int64
                    type: integer
                  omittedBytes:
                    description: omittedBytes is how many bytes were dropped.
                    format: int64
                    type: integer
                  raw:
                    description: raw holds the kept bytes exactly, in base64, when
                      text had to replace some.
                    format: byte
                    type: string
                  text:
                    description: |-
                      text is the kept output. The line "[... N bytes omitted ...]" stands where bytes were dropped,
                      and U+FFFD for what JSON or YAML cannot carry.
                    type: string
                  totalBytes:
                    description: totalBytes is the length of the whole stream.
                    format: int64
                    type: integer
                type: object
              usage:
                description: usage is what the command and its ended descendants consumed.
                properties:
                  cpuTimeMilliseconds:
                    description: cpuTimeMilliseconds is user and system time together.
                    format: int64
                    type: integer
                  peakMemoryBytes:
                    description: |-
                      peakMemoryBytes is the largest resident set of any one process. Linux counts the process that
                      launched the command too, so it is never below a few megabytes.
                    format: int64
                    type: integer
                required:
                - cpuTimeMilliseconds
                - peakMemoryBytes
                type: object
              verdict:
                description: |-
                  verdict is the reason of the Succeeded condition: Pending, Running, or how the run ended. Only
                  Completed is a success. Field selectors can use it.
                type: string
              waits:
                description: 'waits are what the processes waited on, most often first,
                  with `diagnostics: Sample`.'
                items:
                  description: Wait is how long one program was seen waiting on one
                    thing.
                  properties:
                    command:
                      description: command is the program's name.
                      type: string
                    samples:
                      description: samples is how often it was seen so. Samples are
                        100 ms apart.
                      format: int32
                      type: integer
                    waitingOn:
                      description: waitingOn says in plain words what it waited for.
                      type: string
                  required:
                  - command
                  - samples
                  - waitingOn
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              workspaceUID:
                description: workspaceUID tells the run's workspace from a later one
                  with the same name.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .status.verdict
    - jsonPath: .spec.workspaceName
    served: true
    storage: true
    subresources:
      status: {}
