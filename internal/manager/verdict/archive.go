package verdict

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// movedLimit is what the status keeps of a stream that the archive has taken over.
var movedLimit = capture.Limit{Head: 256, Tail: 256}

func recordArtifacts(status *v1alpha1.CommandRunStatus, paths []string, reported []*agentapi.Artifact) {
	// A later one cannot be written as JSON.
	const lastSecond = 253402300799
	for index, path := range paths {
		artifact := v1alpha1.Artifact{Path: path, Problem: "nobody saw the command's end, at which it would have been copied"}
		if index < len(reported) {
			found := reported[index]
			if artifact.Problem = conditions.OneLine(found.GetProblem(), maxTextBytes); artifact.Problem == "" {
				artifact.Directory, artifact.Bytes, artifact.Mode = found.GetDirectory(), max(0, found.GetBytes()), int32(fs.FileMode(found.GetMode()).Perm())
				artifact.Modified = new(metav1.Unix(min(max(found.GetModifiedUnix(), 0), lastSecond), 0))
			}
		}
		status.Artifacts = append(status.Artifacts, artifact)
	}
	if lost := lostArtifacts(status); lost != "" {
		status.Notices = append(status.Notices, lost)
	}
}

func lostArtifacts(status *v1alpha1.CommandRunStatus) string {
	lost := slices.DeleteFunc(slices.Clone(status.Artifacts), isKept)
	if len(lost) == 0 {
		return ""
	}
	text := fmt.Sprintf("the artifact %q was not kept: %s", lost[0].Path, lost[0].Problem)
	if len(lost) > 1 {
		text += fmt.Sprintf("; %d more were not kept either: see status.artifacts", len(lost)-1)
	}
	return text
}

func isKept(artifact v1alpha1.Artifact) bool { return artifact.Problem == "" }

// firstArchiving is the Archived condition of a new result. What the status holds whole needs no pod.
func firstArchiving(status v1alpha1.CommandRunStatus, uncertainty string) metav1.Condition {
	if OmittedBytes(&status) > 0 || slices.ContainsFunc(status.Artifacts, isKept) {
		return metav1.Condition{Type: v1alpha1.ConditionArchived, Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonUploading}
	}
	return archived(&v1alpha1.CommandRun{Status: status}, uncertainty, "")
}

// archived is the condition once nothing more will be uploaded. cause is that of missing output.
func archived(run *v1alpha1.CommandRun, uncertainty, cause string) metav1.Condition {
	var facts []string
	for _, stream := range streamapi.Outputs {
		if output, held := statuslog.Output(run, stream), statuslog.ArchivedBytes(run, stream); output.OmittedBytes > 0 && held < output.TotalBytes {
			facts = append(facts, fmt.Sprintf("the archive has the first %d of %d bytes of %s, because %s", held, output.TotalBytes, stream, cause))
		}
	}
	facts = slices.DeleteFunc(append(facts, lostArtifacts(&run.Status), uncertainty), func(fact string) bool { return fact == "" })
	switch {
	case len(facts) > 0:
		return conditions.New(v1alpha1.ConditionArchived, false, v1alpha1.ReasonIncomplete, strings.Join(facts, "; "))
	case run.Status.Archive == nil:
		return conditions.New(v1alpha1.ConditionArchived, true, v1alpha1.ReasonNothingOmitted, "the status holds all of the output")
	default:
		return conditions.New(v1alpha1.ConditionArchived, true, v1alpha1.ReasonUploaded, "")
	}
}

// EndArchiving records that the archive has all that it will get. cause says why output is missing, if any is.
func EndArchiving(run *v1alpha1.CommandRun, cause string, now time.Time) {
	const bounds = "it takes archive.maxBytes of a stream, and a pod keeps at most a quarter of its disk limit for it"
	replace(run, archived(run, statuslog.Uncertainty(run), cmp.Or(cause, bounds)), now)
}

// KnowsStoreFails reports whether a run that awaits the archive has had NoteStoreFailure.
func KnowsStoreFails(run *v1alpha1.CommandRun) bool {
	return meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived).Reason == v1alpha1.ReasonStoreFailing
}

// NoteStoreFailure says why a run is still waiting for the archive.
func NoteStoreFailure(run *v1alpha1.CommandRun, now time.Time) {
	replace(run, metav1.Condition{
		Type: v1alpha1.ConditionArchived, Status: metav1.ConditionUnknown, Reason: v1alpha1.ReasonStoreFailing,
		Message: "the archive's store fails, so the output and the artifacts can be read only while their pod lasts; the manager's log has the cause",
	}, now)
}

// MoveOutput leaves an excerpt of each long stream that the archive has whole.
func MoveOutput(run *v1alpha1.CommandRun, now time.Time) error {
	for stream, output := range map[streamapi.Stream]*v1alpha1.Output{streamapi.Stdout: run.Status.Stdout, streamapi.Stderr: run.Status.Stderr} {
		if !statuslog.IsMovable(run, stream) || statuslog.ArchivedBytes(run, stream) < output.TotalBytes {
			continue
		}
		head, tail, err := statuslog.Split(*output)
		if err != nil {
			return err
		}
		excerpt := render(capture.Excerpt{Head: head, Tail: tail, Total: output.TotalBytes}.Shrink(movedLimit))
		excerpt.MaskedCount = output.MaskedCount
		*output = *excerpt
	}
	if statuslog.Uncertainty(run) == "" {
		replace(run, conditions.New(v1alpha1.ConditionTruncated, true, v1alpha1.ReasonMovedToArchive, "read the output with kubectl cmdrun logs"), now)
	}
	if meta.IsStatusConditionTrue(run.Status.Conditions, v1alpha1.ConditionArchived) {
		EndArchiving(run, "", now)
	}
	return nil
}

func replace(run *v1alpha1.CommandRun, condition metav1.Condition, now time.Time) {
	meta.SetStatusCondition(&run.Status.Conditions, conditions.Stamp(run.Status.Conditions, run.Status.ObservedGeneration, now, condition)[0])
}
