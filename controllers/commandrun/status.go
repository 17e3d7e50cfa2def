package commandrun

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/verdict"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const (
	// slowRun is the duration from which a run is flagged in the log.
	slowRun           = 10 * time.Second
	maxEventNoteBytes = 1024
)

// write stores a status unless the run has changed since it was read. That precondition is what keeps
// a stale cache or a second leader from binding a run twice or replacing its result.
func (r *Reconciler) write(ctx context.Context, run *objects.Run, state *runState, status v1alpha1.CommandRunStatus) error {
	state.triedWrite = true
	update, err := r.Store.WriteStatus(ctx, run, status)
	if err != nil {
		return err
	}
	update.Shrink()
	state.written = update
	return nil
}

func (r *Reconciler) finish(ctx context.Context, run *objects.Run, state *runState, outcome verdict.Verdict) error {
	if run.Annotations[v1alpha1.ReportInstallationAnnotation] == "true" {
		outcome.Further = r.Installation()
	}
	outcome.Archiving = r.ArchiveBytes > 0
	room := verdict.OutputRoom(int(run.Size))
	// JSON may make one byte into eight.
	if proto.Size(outcome.Report) > budget.ExcerptBytes/8 {
		if outcome.OverBudget = r.Output.Denial(run.Namespace); outcome.OverBudget != "" {
			room = min(room, budget.ExcerptBytes)
		}
	}
	for ; ; room /= 2 {
		status := outcome.Status(&run.CommandRun, room, r.Clock.Now())
		err := r.write(ctx, run, state, status)
		// The cluster's limit may be lower than etcd's default.
		if isTooLarge(err) && room > 0 {
			continue
		}
		if isTooLarge(err) {
			outcome = outcome.Bare()
			status = outcome.Status(&run.CommandRun, 0, r.Clock.Now())
			err = r.write(ctx, run, state, status)
		}
		if err == nil {
			r.announce(ctx, run, outcome, &status)
		}
		return objects.IgnoreStale(err)
	}
}

// isTooLarge knows the refusals of the API server, of etcd and of the gRPC client between them. The last
// two come as an internal error with no code of their own.
func isTooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// announce logs neither output nor arguments.
func (r *Reconciler) announce(ctx context.Context, run *objects.Run, outcome verdict.Verdict, status *v1alpha1.CommandRunStatus) {
	duration := time.Duration(ptr.Deref(status.DurationMilliseconds, 0)) * time.Millisecond
	log.FromContext(ctx).Info("Run finished", "verdict", outcome.Reason, "durationMilliseconds", duration.Milliseconds(), "slow", duration >= slowRun)
	metrics.RunsFinished.WithLabelValues(outcome.Reason, placementOf(run)).Inc()
	if status.DurationMilliseconds != nil {
		metrics.Duration.Observe(duration.Seconds())
	}
	if verdict.OmittedBytes(status) > 0 {
		metrics.RunsTruncated.Inc()
	}
	if outcome.Reason != v1alpha1.ReasonCompleted && outcome.Reason != v1alpha1.ReasonCanceled {
		finished := v1alpha1.CommandRun{Status: *status}
		r.events.Eventf(run, nil, corev1.EventTypeWarning, outcome.Reason, "Run", "%s", capture.Clip(finished.Verdict().Message, maxEventNoteBytes))
	}
}

func placementOf(run *objects.Run) string {
	if host, shared := run.Host(); shared {
		return string(host.Role)
	}
	return "pod"
}
