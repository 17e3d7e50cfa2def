package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// CommandRunStatus is a run's result.
// +structType=atomic
type CommandRunStatus struct {
	// observedGeneration is the generation that this status describes, or -1 before the first.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// verdict is the reason of the Succeeded condition: Pending, Running, or how the run ended. Only
	// Completed is a success. Field selectors can use it.
	// +optional
	Verdict string `json:"verdict,omitempty"`

	// conditions are Succeeded, whose reason is the verdict and whose message says what to do about
	// it; Finished, TimedOut and Truncated on every finished run; Reconciling while the run is
	// active; Stalled after a failure; and Archived on a finished run where there is an archive.
	// +optional
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// notices are what the caller must know beside the result, such as that the container was replaced.
	// +optional
	// +listType=atomic
	Notices []string `json:"notices,omitempty"`

	// podName is the pod that the run is bound to.
	// +optional
	PodName string `json:"podName,omitempty"`

	// podUID tells that pod from a later one with the same name.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`

	// agentID is the binding: the one agent process that may start the command.
	// +optional
	AgentID string `json:"agentID,omitempty"`

	// workspaceUID tells the run's workspace from a later one with the same name.
	// +optional
	WorkspaceUID types.UID `json:"workspaceUID,omitempty"`

	// exitCode is the command's own; 128+n after signal n; 124 after a deadline; 127 when the
	// program was not found; 126 when it was not executable. It is unset when unknown.
	// +optional
	ExitCode *int32 `json:"exitCode,omitempty"`

	// signal ended the command, for example SIGKILL.
	// +optional
	Signal string `json:"signal,omitempty"`

	// inputBytes is how many bytes of spec.input arrived for the command.
	// +optional
	InputBytes *int64 `json:"inputBytes,omitempty"`

	// stdout is the capped standard output.
	// +optional
	Stdout *Output `json:"stdout,omitempty"`

	// stderr is the capped standard error.
	// +optional
	Stderr *Output `json:"stderr,omitempty"`

	// artifacts say what the command left at each path of spec.artifacts, in that order.
	// +optional
	// +listType=atomic
	Artifacts []Artifact `json:"artifacts,omitempty"`

	// archive says what the archive holds of the run.
	// +optional
	Archive *Archive `json:"archive,omitempty"`

	// startTime is when the command started, by the agent's clock.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// completionTime is when the command ended, by the agent's clock, or else when the run did.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`

	// durationMilliseconds is how long the command ran.
	// +optional
	DurationMilliseconds *int64 `json:"durationMilliseconds,omitempty"`

	// usage is what the command and its ended descendants consumed.
	// +optional
	Usage *Usage `json:"usage,omitempty"`

	// backgroundProcessCount is how many processes outlived the command, whether killed or kept.
	// +optional
	BackgroundProcessCount int32 `json:"backgroundProcessCount,omitempty"`

	// processes are the run's first 32 processes at a deadline, before the kill.
	// +optional
	// +listType=atomic
	Processes []Process `json:"processes,omitempty"`

	// waits are what the processes waited on, most often first, with `diagnostics: Sample`.
	// +optional
	// +listType=atomic
	Waits []Wait `json:"waits,omitempty"`
}

// Output is what was kept of one stream. All counts are of the stream after masking.
type Output struct {
	// text is the kept output. The line "[... N bytes omitted ...]" stands where bytes were dropped,
	// and U+FFFD for what JSON or YAML cannot carry.
	// +optional
	Text string `json:"text"`

	// totalBytes is the length of the whole stream.
	// +optional
	TotalBytes int64 `json:"totalBytes"`

	// omittedBytes is how many bytes were dropped.
	// +optional
	OmittedBytes int64 `json:"omittedBytes"`

	// omittedAt is the offset in the stream of the first dropped byte.
	// +optional
	OmittedAt int64 `json:"omittedAt,omitempty"`

	// maskedCount is how many values of Secrets were replaced by *** in the whole stream.
	// +optional
	MaskedCount int64 `json:"maskedCount,omitempty"`

	// raw holds the kept bytes exactly, in base64, when text had to replace some.
	// +optional
	Raw []byte `json:"raw,omitempty"`
}

// Artifact is what a command left at one path.
type Artifact struct {
	// path is as in the spec.
	Path string `json:"path"`

	// problem says why it was not kept. Without one, it is in the archive or on its way there.
	// +optional
	Problem string `json:"problem,omitempty"`

	// directory is set for one that is kept as a tar archive of what it holds.
	// +optional
	Directory bool `json:"directory,omitempty"`

	// bytes is the size of the file, or of that tar archive.
	// +optional
	Bytes int64 `json:"bytes,omitempty"`

	// mode holds its permission bits.
	// +optional
	Mode int32 `json:"mode,omitempty"`

	// modified is when it was last written.
	// +optional
	Modified *metav1.Time `json:"modified,omitempty"`
}

// Archive says what the archive holds of a run.
type Archive struct {
	// location is the prefix of the run's objects below archive.url. They are named stdout, stderr, and
	// artifact-0 and so on.
	Location string `json:"location"`

	// stdoutBytes is how much of stdout it holds, from the first byte.
	// +optional
	StdoutBytes int64 `json:"stdoutBytes,omitempty"`

	// stderrBytes is how much of stderr it holds, from the first byte.
	// +optional
	StderrBytes int64 `json:"stderrBytes,omitempty"`
}

// Usage is what a command consumed.
type Usage struct {
	// cpuTimeMilliseconds is user and system time together.
	CPUTimeMilliseconds int64 `json:"cpuTimeMilliseconds"`

	// peakMemoryBytes is the largest resident set of any one process. Linux counts the process that
	// launched the command too, so it is never below a few megabytes.
	PeakMemoryBytes int64 `json:"peakMemoryBytes"`
}

// Process is one process of a run.
type Process struct {
	// pid is its ID inside the container.
	PID int32 `json:"pid"`

	// parentPID is its parent's ID.
	ParentPID int32 `json:"parentPID"`

	// command is its command line, masked and cut to 256 bytes.
	Command string `json:"command"`

	// state is running, sleeping, blocked, stopped or zombie.
	State string `json:"state"`

	// waitingOn says in plain words what it waits for, for example "reading a pipe".
	// +optional
	WaitingOn string `json:"waitingOn,omitempty"`
}

// Wait is how long one program was seen waiting on one thing.
type Wait struct {
	// command is the program's name.
	Command string `json:"command"`

	// waitingOn says in plain words what it waited for.
	WaitingOn string `json:"waitingOn"`

	// samples is how often it was seen so. Samples are 100 ms apart.
	Samples int32 `json:"samples"`
}
