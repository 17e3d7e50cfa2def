package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Limits that the schema enforces, for clients that refuse early.
const (
	// MaxInputBytes bounds script and stdin together.
	MaxInputBytes = 192 << 10
	// MaxOutputBytes bounds output.maxBytes.
	MaxOutputBytes = 256 << 10
	// MaxArtifacts bounds the paths in artifacts.
	MaxArtifacts = 16
)

// CommandRun runs one command in a pod, at most once, and records how it ended.
// Wait for it with `kubectl wait --for=condition=Finished`, then read its status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cmdrun,categories=commandrun-all
// +kubebuilder:selectablefield:JSONPath=`.status.verdict`
// +kubebuilder:selectablefield:JSONPath=`.spec.workspaceName`
// +kubebuilder:printcolumn:name="Verdict",type=string,JSONPath=`.status.conditions[?(@.type=="Succeeded")].reason`
// +kubebuilder:printcolumn:name="Exit",type=integer,JSONPath=`.status.exitCode`
// +kubebuilder:printcolumn:name="Duration-ms",type=integer,JSONPath=`.status.durationMilliseconds`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Pod",type=string,priority=1,JSONPath=`.status.podName`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Succeeded")].message`
type CommandRun struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to run and where. Only cancel and ttlSecondsAfterFinished can change.
	// +required
	Spec CommandRunSpec `json:"spec,omitzero"`

	// status is the result. It is written once, when the run ends. Afterwards only an archive changes it:
	// to say what it holds, and to take over the output.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1,"verdict":"Pending"}
	Status CommandRunStatus `json:"status,omitzero"`
}

// CommandRunList is a list of runs.
// +kubebuilder:object:root=true
type CommandRunList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CommandRun `json:"items"`
}

// The API server evaluates these rules on every write, status writes included, and each field that they
// read is costly. So all but the last apply only at creation, and the last stops early when nothing has
// changed. The size rule counts characters because JSON turns one into at most six bytes.

// CommandRunSpec says what to run and where.
//
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || has(self.command) != has(self.script)",message="set exactly one of command (a program and its arguments) and script (shell lines)"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || (has(self.podTemplateName) ? 1 : 0) + (has(self.workload) ? 1 : 0) + (has(self.image) && !has(self.podTemplateName) && !has(self.workload) ? 1 : 0) + (has(self.poolName) ? 1 : 0) + (has(self.workspaceName) ? 1 : 0) == 1",message="set exactly one of image, podTemplateName, workload, poolName and workspaceName; image can also go with podTemplateName or workload"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || !has(self.resources) || !(has(self.poolName) || has(self.workspaceName))",message="resources goes only with image, podTemplateName or workload: set it on the pool or workspace instead"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || !has(self.network) || !(has(self.poolName) || has(self.workspaceName))",message="network goes only with image, podTemplateName or workload: set it on the pool or workspace instead"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || !has(self.input) || !has(self.stdin)",message="set stdin (stored text) or input (fed by an attached caller), not both"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || (has(self.script) ? size(bytes(self.script)) : 0) + (has(self.stdin) ? size(bytes(self.stdin)) : 0) <= 196608",message="script and stdin may hold 192 KiB together: send more with input: Stream, as kubectl cmdrun run does with a pipe"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || (has(self.script) ? size(self.script) : 0) + (has(self.stdin) ? size(self.stdin) : 0) + (has(self.command) ? self.command.map(a, size(a)).sum() : 0) + (has(self.env) ? self.env.map(e, size(e.name) + (has(e.value) ? size(e.value) : 100)).sum() : 0) <= 229376",message="command, script, stdin and env may hold 229376 characters together: copy larger input into a workspace as a file"
// +kubebuilder:validation:XValidation:optionalOldSelf=true,rule="oldSelf.hasValue() || !has(self.env) || self.env.all(e, !has(e.valueFrom) || !has(e.value))",message="give each variable of env a value or a valueFrom, not both"
// +kubebuilder:validation:XValidation:rule="self == oldSelf || ((has(self.command) ? has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command)) && (has(self.script) ? has(oldSelf.script) && self.script == oldSelf.script : !has(oldSelf.script)) && (has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)) && (has(self.podTemplateName) ? has(oldSelf.podTemplateName) && self.podTemplateName == oldSelf.podTemplateName : !has(oldSelf.podTemplateName)) && (has(self.workload) ? has(oldSelf.workload) && self.workload == oldSelf.workload : !has(oldSelf.workload)) && (has(self.artifacts) ? has(oldSelf.artifacts) && self.artifacts == oldSelf.artifacts : !has(oldSelf.artifacts)) && (has(self.poolName) ? has(oldSelf.poolName) && self.poolName == oldSelf.poolName : !has(oldSelf.poolName)) && (has(self.workspaceName) ? has(oldSelf.workspaceName) && self.workspaceName == oldSelf.workspaceName : !has(oldSelf.workspaceName)) && (has(self.resources) ? has(oldSelf.resources) && self.resources == oldSelf.resources : !has(oldSelf.resources)) && (has(self.network) ? has(oldSelf.network) && self.network == oldSelf.network : !has(oldSelf.network)) && (has(self.runAs) ? has(oldSelf.runAs) && self.runAs == oldSelf.runAs : !has(oldSelf.runAs)) && (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)) && (has(self.workingDir) ? self.workingDir : \"\") == (has(oldSelf.workingDir) ? oldSelf.workingDir : \"\") && (has(self.stdin) ? self.stdin : \"\") == (has(oldSelf.stdin) ? oldSelf.stdin : \"\") && (has(self.input) ? has(oldSelf.input) && self.input == oldSelf.input : !has(oldSelf.input)) && self.timeoutSeconds == oldSelf.timeoutSeconds && (has(self.idleTimeoutSeconds) ? has(oldSelf.idleTimeoutSeconds) && self.idleTimeoutSeconds == oldSelf.idleTimeoutSeconds : !has(oldSelf.idleTimeoutSeconds)) && self.startTimeoutSeconds == oldSelf.startTimeoutSeconds && self.terminationGracePeriodSeconds == oldSelf.terminationGracePeriodSeconds && self.backgroundProcessPolicy == oldSelf.backgroundProcessPolicy && self.output == oldSelf.output && self.diagnostics == oldSelf.diagnostics && (self.?cancel.orValue(false) || !oldSelf.?cancel.orValue(false)))",message="the spec is immutable, except ttlSecondsAfterFinished and cancel (false to true): create a run with a new name"
type CommandRunSpec struct {
	// command is the program and its arguments, passed literally: no shell reads them and $(VAR) is
	// not expanded. The program is found on the run's own PATH.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4096
	Command []string `json:"command,omitempty"`

	// script runs by its #! line if it has one, else by bash if the image has it, else by sh.
	// +optional
	// +kubebuilder:validation:MinLength=1
	Script string `json:"script,omitempty"`

	Runner `json:",inline"`

	// workload gives the run a new pod with an application's own image, variables, volumes, service
	// account, sidecars and network.
	// +optional
	Workload *Workload `json:"workload,omitempty"`

	// poolName names a CommandPool that gives the run a warm pod of its own.
	// +optional
	PoolName ObjectName `json:"poolName,omitempty"`

	// workspaceName names a CommandWorkspace, whose pod and files the run shares with others.
	// +optional
	WorkspaceName ObjectName `json:"workspaceName,omitempty"`

	// env is laid over the variables of the image and of the workspace. Of two with one name, the later wins.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Env []EnvVar `json:"env,omitempty"`

	// workingDir is where the command starts. The default is the workspace's directory, or else the
	// container's own unless that is /, or else /workspace. A relative path starts there, and ~ is the home.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	WorkingDir string `json:"workingDir,omitempty"`

	// stdin is text written to the command while its output drains, then closed. Without it or input, the
	// command reads /dev/null. With script, it may hold 192 KiB together.
	// +optional
	Stdin string `json:"stdin,omitempty"`

	// input is Stream for a pipe or Terminal for a terminal, which a caller feeds through commandruns/attach.
	// It can have any size, and is never stored. A terminal has all its output on stdout.
	// +optional
	Input Input `json:"input,omitempty"`

	// timeoutSeconds is the hard deadline, from the command's start: 1 second to 7 days.
	// +optional
	// +kubebuilder:default=30
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	TimeoutSeconds int32 `json:"timeoutSeconds,omitempty"`

	// idleTimeoutSeconds ends the command after both streams were silent this long. Off by default.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	IdleTimeoutSeconds int32 `json:"idleTimeoutSeconds,omitempty"`

	// startTimeoutSeconds is how long the run may wait, from its creation, for its pod and for
	// anything it names that does not exist yet.
	// +optional
	// +kubebuilder:default=300
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=604800
	StartTimeoutSeconds int32 `json:"startTimeoutSeconds,omitempty"`

	// terminationGracePeriodSeconds is the time between SIGTERM and SIGKILL at a deadline or cancel.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=3600
	TerminationGracePeriodSeconds *int32 `json:"terminationGracePeriodSeconds,omitempty"`

	// backgroundProcessPolicy is Keep or Kill, for processes that outlive a command in a workspace.
	// Elsewhere, and at any deadline or cancel, they always end with the run.
	// +optional
	// +kubebuilder:default=Keep
	BackgroundProcessPolicy BackgroundProcessPolicy `json:"backgroundProcessPolicy,omitempty"`

	// output says how much of stdout and stderr the status keeps.
	// +optional
	// +kubebuilder:default={}
	Output OutputSpec `json:"output,omitzero"`

	// artifacts are files and directories to keep in the archive when the command ends, however it ends.
	// A relative path starts in the working directory, and ~ is the home. They need the chart's archive.url.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^[^\x00-\x1f]+$`
	Artifacts []string `json:"artifacts,omitempty"`

	// diagnostics is OnTimeout, which records the processes at a deadline, or Sample, which also
	// samples what they wait on into status.waits.
	// +optional
	// +kubebuilder:default=OnTimeout
	Diagnostics Diagnostics `json:"diagnostics,omitempty"`

	// cancel stops the command and keeps its result. It cannot be taken back.
	// +optional
	Cancel bool `json:"cancel,omitempty"`

	// ttlSecondsAfterFinished deletes the run this long after it ends. Without it the installation's
	// default applies, which is to keep the run. A run from a workload has no default.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// EnvVar is one environment variable.
type EnvVar struct {
	// name is any printable ASCII except "=".
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[ -<>-~]+$`
	Name string `json:"name"`

	// value is literal: $(VAR) is not expanded.
	// +optional
	Value string `json:"value,omitempty"`

	// valueFrom takes the value from an object labelled commandrun.dev/usable=true.
	// +optional
	ValueFrom *EnvVarSource `json:"valueFrom,omitempty"`
}

// EnvVarSource names exactly one key of a Secret or a ConfigMap.
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:MaxProperties=1
type EnvVarSource struct {
	// secretKeyRef is a key of a Secret. A value of six bytes or more is masked as *** in the output.
	// +optional
	SecretKeyRef *KeyRef `json:"secretKeyRef,omitempty"`

	// configMapKeyRef is a key of a ConfigMap.
	// +optional
	ConfigMapKeyRef *KeyRef `json:"configMapKeyRef,omitempty"`
}

// KeyRef is one key of an object in the run's namespace.
type KeyRef struct {
	// name of the object.
	Name ObjectName `json:"name"`

	// key within its data.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`

	// optional leaves the variable unset when the object or the key is missing, instead of waiting.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// OutputSpec says how much of the output the status keeps.
type OutputSpec struct {
	// maxBytes is kept of each stream. With 0, no output is stored in the API server.
	// +optional
	// +kubebuilder:default=100000
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=262144
	MaxBytes *int32 `json:"maxBytes,omitempty"`

	// keep says which bytes survive the cap: HeadAndTail (half each), Head or Tail.
	// +optional
	// +kubebuilder:default=HeadAndTail
	Keep Keep `json:"keep,omitempty"`

	// stderr is Separate, or Merged to give both streams one pipe so that their order is exact.
	// +optional
	// +kubebuilder:default=Separate
	Stderr StderrMode `json:"stderr,omitempty"`

	// retainSeconds is how long the pod keeps the full output of a truncated run that no archive has. Unset,
	// it is 300, and a workspace keeps the output for as long as the run exists and there is room.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=604800
	RetainSeconds *int32 `json:"retainSeconds,omitempty"`

	// mask set to false gives an attached reader the exact bytes, with the values of Secrets in them. The
	// status and the log stay masked.
	// +optional
	Mask *bool `json:"mask,omitempty"`
}

// IsUnmasked reports whether an attached reader gets the exact bytes.
func (o OutputSpec) IsUnmasked() bool { return o.Mask != nil && !*o.Mask }

// Input is what an attached caller feeds.
// +kubebuilder:validation:Enum=Stream;Terminal
type Input string

// BackgroundProcessPolicy is the fate of processes that outlive a command in a workspace.
// +kubebuilder:validation:Enum=Keep;Kill
type BackgroundProcessPolicy string

// Keep says which bytes survive the cap.
// +kubebuilder:validation:Enum=HeadAndTail;Head;Tail
type Keep string

// StderrMode says whether stderr has a pipe of its own.
// +kubebuilder:validation:Enum=Separate;Merged
type StderrMode string

// Diagnostics says when the agent looks at a run's processes.
// +kubebuilder:validation:Enum=OnTimeout;Sample
type Diagnostics string

// Values of the spec's enumerations.
const (
	BackgroundKeep BackgroundProcessPolicy = "Keep"
	BackgroundKill BackgroundProcessPolicy = "Kill"

	InputStream   Input = "Stream"
	InputTerminal Input = "Terminal"

	KeepHeadAndTail Keep = "HeadAndTail"
	KeepHead        Keep = "Head"
	KeepTail        Keep = "Tail"

	StderrSeparate StderrMode = "Separate"
	StderrMerged   StderrMode = "Merged"

	DiagnosticsOnTimeout Diagnostics = "OnTimeout"
	DiagnosticsSample    Diagnostics = "Sample"
)
