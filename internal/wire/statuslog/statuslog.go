// Package statuslog reads a finished run's status as a log, for when its agent no longer has one.
package statuslog

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Output returns what the status holds of stream.
func Output(run *v1alpha1.CommandRun, stream streamapi.Stream) v1alpha1.Output {
	output := run.Status.Stdout
	if stream == streamapi.Stderr {
		output = run.Status.Stderr
	}
	if output == nil {
		return v1alpha1.Output{}
	}
	return *output
}

// ArchivedBytes is how much of stream the archive holds.
func ArchivedBytes(run *v1alpha1.CommandRun, stream streamapi.Stream) int64 {
	switch archive := run.Status.Archive; {
	case archive == nil:
		return 0
	case stream == streamapi.Stderr:
		return archive.StderrBytes
	default:
		return archive.StdoutBytes
	}
}

// IsMovable reports whether the status has a long text of stream that the archive could take over without loss.
// A result from before there was an archive stays as it is.
func IsMovable(run *v1alpha1.CommandRun, stream streamapi.Stream) bool {
	const worthMoving = 4 << 10
	output := Output(run, stream)
	return meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived) != nil && !run.AwaitsArchive() &&
		output.TotalBytes-output.OmittedBytes > worthMoving && (output.OmittedBytes == 0 || ArchivedBytes(run, stream) == output.TotalBytes)
}

// Covers reports whether run is finished and its status has every byte that request asks for.
func Covers(run *v1alpha1.CommandRun, request streamapi.LogRequest) bool {
	for _, stream := range request.Streams() {
		output := Output(run, stream)
		if output.OmittedBytes > 0 && request.Offset(stream) < output.OmittedAt+output.OmittedBytes {
			return false
		}
	}
	return run.Finished()
}

// Uncertainty says why output may be missing beyond what the status counts, or is empty.
func Uncertainty(run *v1alpha1.CommandRun) string {
	truncated := meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionTruncated)
	if truncated == nil || truncated.Status != metav1.ConditionUnknown {
		return ""
	}
	return strings.TrimSuffix("its end may be missing: "+truncated.Message, ": ")
}

// MaskNotice says how many values were masked in each stream, or is empty if none was.
func MaskNotice(stdout, stderr int64) string {
	var counts []string
	for index, count := range []int64{stdout, stderr} {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d in %s", count, streamapi.Stdout+streamapi.Stream(index)))
		}
	}
	if counts == nil {
		return ""
	}
	return "values of Secrets were masked as *** (" + strings.Join(counts, ", ") +
		"), so the output is not exact: for the exact bytes, use kubectl cmdrun run --no-mask, or attach to a run with output.mask: false"
}

// Replay moves cursor to the end of the run's output, with a gap for what the status omits.
func Replay(run *v1alpha1.CommandRun, cursor *streamapi.Cursor) error {
	for _, stream := range cursor.Streams() {
		output := Output(run, stream)
		if err := cursor.NoteMasked(stream, output.MaskedCount); err != nil {
			return err
		}
		if err := ReplayUpTo(run, cursor, stream, output.TotalBytes); err != nil {
			return err
		}
	}
	return nil
}

// ReplayUpTo moves cursor to the offset end of one stream.
func ReplayUpTo(run *v1alpha1.CommandRun, cursor *streamapi.Cursor, stream streamapi.Stream, end int64) error {
	output := Output(run, stream)
	head, tail, err := Split(output)
	if err != nil {
		return fmt.Errorf("status.%s of run %s: %w", stream, run.Name, err)
	}
	tailAt := output.TotalBytes - int64(len(tail))
	if err := cursor.Data(stream, between(head, cursor.Offset(stream), end)); err != nil {
		return err
	}
	if err := cursor.Gap(stream, min(tailAt, end)-cursor.Offset(stream)); err != nil {
		return err
	}
	if err := cursor.Data(stream, between(tail, cursor.Offset(stream)-tailAt, end-tailAt)); err != nil {
		return err
	}
	// A lost run's status is a snapshot, which may end before its log did.
	return cursor.Gap(stream, end-cursor.Offset(stream))
}

// Split returns the bytes that were kept. It goes by the counts and never looks for the marker line, which a command can print too.
func Split(output v1alpha1.Output) (head, tail []byte, err error) {
	kept := output.Raw
	if len(kept) == 0 {
		kept = []byte(output.Text)
	}
	headBytes := output.OmittedAt
	tailBytes := output.TotalBytes - output.OmittedBytes - headBytes
	if headBytes < 0 || tailBytes < 0 || headBytes+tailBytes > int64(len(kept)) {
		return nil, nil, fmt.Errorf("its counts do not fit the %d bytes that it holds", len(kept))
	}
	return kept[:headBytes], kept[int64(len(kept))-tailBytes:], nil
}

func between(data []byte, from, to int64) []byte {
	from, to = max(from, 0), min(to, int64(len(data)))
	if from >= to {
		return nil
	}
	return data[from:to]
}
