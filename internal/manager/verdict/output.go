package verdict

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	// maxObjectBytes is etcd's default limit on a request.
	maxObjectBytes = 1536 << 10
	// reservedBytes is for the status's other fields at their worst, and for managed fields.
	reservedBytes = 160 << 10
	// worstInflation is JSON's six bytes for one, and a third more for the same byte in raw.
	worstInflation = 8
)

// OutputLimit is how much of each stream a spec keeps.
func OutputLimit(spec v1alpha1.OutputSpec) capture.Limit {
	size := int(ptr.Deref(spec.MaxBytes, 0))
	switch spec.Keep {
	case v1alpha1.KeepHead:
		return capture.Limit{Head: size}
	case v1alpha1.KeepTail:
		return capture.Limit{Tail: size}
	default:
		return capture.Limit{Head: size - size/2, Tail: size / 2}
	}
}

// OutputRoom is how many bytes of JSON the output may add to a run of that size without overflowing etcd.
func OutputRoom(runBytes int) int {
	return max(0, maxObjectBytes-reservedBytes-runBytes)
}

// fitOutput keeps as much as the limit and the budget allow. Both streams get the same smaller limit,
// so a short one stays whole beside a flood.
func fitOutput(report *agentapi.Report, limit capture.Limit, budget int) (stdout, stderr *v1alpha1.Output) {
	out, errs := report.GetStdout().Kept(), report.GetStderr().Kept()
	for {
		out, errs = out.Shrink(limit), errs.Shrink(limit)
		stdout, stderr = render(out), render(errs)
		if limit == (capture.Limit{}) || worstInflation*(len(stdout.Text)+len(stderr.Text)) <= budget {
			return stdout, stderr
		}
		encoded, _ := json.Marshal([]*v1alpha1.Output{stdout, stderr}) // Strings and numbers always encode.
		if len(encoded) <= budget {
			return stdout, stderr
		}
		longest := max(out.Total-out.Omitted(), errs.Total-errs.Omitted())
		share := 0.99 * float64(budget) / float64(len(encoded)) * float64(longest) / float64(limit.Head+limit.Tail)
		limit = capture.Limit{Head: int(share * float64(limit.Head)), Tail: int(share * float64(limit.Tail))}
	}
}

func render(excerpt capture.Excerpt) *v1alpha1.Output {
	rendering := excerpt.Render()
	return &v1alpha1.Output{
		Text: rendering.Text, Raw: rendering.Raw, TotalBytes: excerpt.Total, OmittedBytes: rendering.Omitted, OmittedAt: rendering.OmittedAt,
	}
}

func truncation(status *v1alpha1.CommandRunStatus, v Verdict) metav1.Condition {
	if v.Incomplete != "" {
		return metav1.Condition{Type: v1alpha1.ConditionTruncated, Status: metav1.ConditionUnknown, Reason: "OutputMayBeMissing", Message: v.Incomplete}
	}
	if omitted := OmittedBytes(status); omitted > 0 && v.OverBudget != "" {
		return conditions.New(v1alpha1.ConditionTruncated, true, v1alpha1.ReasonOutputBudgetExceeded,
			fmt.Sprintf("%d bytes were omitted, which kubectl cmdrun logs can read while the pod or an archive has them, because %s", omitted, v.OverBudget))
	} else if omitted > 0 {
		return conditions.New(v1alpha1.ConditionTruncated, true, "BytesOmitted",
			fmt.Sprintf("%d bytes were omitted: raise spec.output.maxBytes, or read the log with kubectl cmdrun logs", omitted))
	}
	return conditions.New(v1alpha1.ConditionTruncated, false, v1alpha1.ReasonNothingOmitted, "")
}

// OmittedBytes is how many bytes of both streams the status lacks.
func OmittedBytes(status *v1alpha1.CommandRunStatus) int64 {
	return ptr.Deref(status.Stdout, v1alpha1.Output{}).OmittedBytes + ptr.Deref(status.Stderr, v1alpha1.Output{}).OmittedBytes
}
