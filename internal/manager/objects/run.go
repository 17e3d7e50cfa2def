package objects

import (
	"encoding/json"
	"time"
	"weak"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// smallRunBytes is the size up to which a run's input stays in the cache.
const smallRunBytes = 3 << 10

// Input is the part of a spec that can be large, and is needed only for the hand-over.
type Input struct {
	Command       []string
	Script, Stdin string
	Env           []v1alpha1.EnvVar
}

// Source is a Secret or a ConfigMap that variables come from.
type Source struct {
	Name   v1alpha1.ObjectName
	Secret bool
}

// SourceOf returns where a variable comes from. The key is nil for a literal one.
func SourceOf(variable v1alpha1.EnvVar) (Source, *v1alpha1.KeyRef) {
	switch from := variable.ValueFrom; {
	case from != nil && from.SecretKeyRef != nil:
		return Source{from.SecretKeyRef.Name, true}, from.SecretKeyRef
	case from != nil && from.ConfigMapKeyRef != nil:
		return Source{from.ConfigMapKeyRef.Name, false}, from.ConfigMapKeyRef
	default:
		return Source{}, nil
	}
}

// CountSources counts the Secrets and ConfigMaps that variables come from.
func CountSources(env []v1alpha1.EnvVar) int {
	sources := map[Source]struct{}{}
	for _, variable := range env {
		if source, key := SourceOf(variable); key != nil {
			sources[source] = struct{}{}
		}
	}
	return len(sources)
}

// Summary stands in the cache for what Shrink has dropped.
type Summary struct {
	// OutputBytes is what a result's output and diagnosis take in etcd.
	OutputBytes int32
	// Sources counts the Secrets and ConfigMaps that an unfinished run names.
	Sources   int16
	Truncated bool
	// Archived is that condition. Movable is set if the archive could take over output from the status.
	Archived, Movable bool
	// ArchivedBytes is what the archive holds at Location.
	ArchivedBytes int64
	Location      string
	shrunk        bool
	// input lasts until the next garbage collection, which is long enough for a run that need not wait.
	// pinned keeps a small one for good.
	input  weak.Pointer[Input]
	pinned *Input
}

// Input returns nil if the input must be read from the API server again.
func (r *Run) Input() *Input {
	if r.shrunk {
		return r.input.Value()
	}
	return &Input{r.Spec.Command, r.Spec.Script, r.Spec.Stdin, r.Spec.Env}
}

// Shrink drops all that can be large, and of a finished run all that no reconciler reads.
func (r *Run) Shrink() {
	if r.shrunk {
		return
	}
	input := r.Input()
	r.shrunk = true
	r.Spec.Command, r.Spec.Script, r.Spec.Stdin, r.Spec.Env = nil, "", "", nil
	if r.Finished() {
		r.shrinkResult()
		return
	}
	shrinkMetadata(&r.ObjectMeta, v1alpha1.ReportInstallationAnnotation, v1alpha1.AwaitReaderAnnotation, v1alpha1.TerminalSizeAnnotation)
	r.Sources, r.input = int16(CountSources(input.Env)), weak.Make(input)
	if r.Size <= smallRunBytes {
		r.pinned = input
	}
}

func (r *Run) shrinkResult() {
	status := &r.Status
	if status.Stdout != nil || status.Stderr != nil {
		output, _ := json.Marshal(v1alpha1.CommandRunStatus{Stdout: status.Stdout, Stderr: status.Stderr, Processes: status.Processes, Waits: status.Waits, Notices: status.Notices})
		r.OutputBytes = int32(len(output))
	}
	r.Truncated = meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionTruncated)
	r.summarizeArchive()
	verdict, archiving := r.Verdict(), meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionArchived)
	r.Status = v1alpha1.CommandRunStatus{
		ObservedGeneration: status.ObservedGeneration, Verdict: status.Verdict, PodName: status.PodName, PodUID: status.PodUID,
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionFinished, Status: metav1.ConditionTrue, Reason: verdict.Reason, LastTransitionTime: verdict.LastTransitionTime}},
	}
	if archiving != nil && archiving.Status == metav1.ConditionUnknown {
		r.Status.Conditions = append(r.Status.Conditions, metav1.Condition{Type: archiving.Type, Status: archiving.Status, Reason: archiving.Reason})
	}
	r.Spec = v1alpha1.CommandRunSpec{
		PoolName: r.Spec.PoolName, WorkspaceName: r.Spec.WorkspaceName, Workload: r.Spec.Workload,
		TTLSecondsAfterFinished: r.Spec.TTLSecondsAfterFinished, Output: v1alpha1.OutputSpec{RetainSeconds: r.Spec.Output.RetainSeconds},
	}
	r.TypeMeta = metav1.TypeMeta{}
	r.ObjectMeta = metav1.ObjectMeta{
		Namespace: r.Namespace, Name: r.Name, UID: r.UID, ResourceVersion: r.ResourceVersion, Generation: r.Generation, DeletionTimestamp: r.DeletionTimestamp,
	}
}

func (r *Run) summarizeArchive() {
	r.Archived = meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionArchived)
	r.Movable = statuslog.IsMovable(&r.CommandRun, streamapi.Stdout) || statuslog.IsMovable(&r.CommandRun, streamapi.Stderr)
	if archive := r.Status.Archive; archive != nil {
		r.Location, r.ArchivedBytes = archive.Location, archive.StdoutBytes+archive.StderrBytes
		for _, artifact := range r.Status.Artifacts {
			r.ArchivedBytes += artifact.Bytes
		}
	}
}

// FinishedAt is by the manager's clock, which a node's need not agree with. The run must be finished.
func (r *Run) FinishedAt() time.Time {
	return meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionFinished).LastTransitionTime.Time
}

// Reason is that of the verdict, which a shrunk result has only in its Finished condition.
func (r *Run) Reason() string {
	if finished := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionFinished); finished != nil {
		return finished.Reason
	}
	return r.Verdict().Reason
}

// Host returns the pool or workspace in whose line the run stands.
func (r *Run) Host() (host Ref, shared bool) {
	if r.Spec.PoolName != "" {
		return NewRef(runnerpod.RolePool, r.Namespace, r.Spec.PoolName), true
	}
	return NewRef(runnerpod.RoleWorkspace, r.Namespace, r.Spec.WorkspaceName), r.Spec.WorkspaceName != ""
}

// Weight is how many ordinary requests it costs to read or write the run once.
func (r *Run) Weight() int {
	const bytesPerRequest = 32 << 10
	return 1 + int(r.Size/bytesPerRequest)
}
