package controllers

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/conditions"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/metrics"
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
func (r *runReconciler) write(ctx context.Context, run *v1alpha1.CommandRun, status v1alpha1.CommandRunStatus) error {
	// The API server ignores the spec here, and would only spend time decoding it.
	update := &v1alpha1.CommandRun{ObjectMeta: *run.ObjectMeta.DeepCopy(), Status: status}
	if err := r.cached.Status().Update(ctx, update); err != nil {
		return err
	}
	slim(update)
	r.memory.wrote(update)
	return nil
}

// noteActive writes the status of a Pending or Running run if it differs from the stored one. The
// binding is that of next.
func (r *runReconciler) noteActive(ctx context.Context, stored, next *v1alpha1.CommandRun, reason, message string) error {
	status := verdict.Active(next, reason, message, r.Clock.Now())
	if equality.Semantic.DeepEqual(status, stored.Status) {
		return nil
	}
	return r.write(ctx, stored, status)
}

func (r *runReconciler) finish(ctx context.Context, run *v1alpha1.CommandRun, outcome verdict.Verdict) error {
	if run.Annotations[v1alpha1.ReportInstallationAnnotation] == "true" {
		outcome.Further = r.installationReport()
	}
	for budget := verdict.OutputBudget(run); ; budget /= 2 {
		status := outcome.Status(run, budget, r.Clock.Now())
		err := r.write(ctx, run, status)
		// The cluster's limit may be lower than etcd's default.
		if isTooLarge(err) && budget > 0 {
			continue
		}
		if isTooLarge(err) {
			outcome = outcome.Bare()
			status = outcome.Status(run, 0, r.Clock.Now())
			err = r.write(ctx, run, status)
		}
		if err == nil {
			r.announce(ctx, run, outcome, &status)
		}
		return ignoreStale(err)
	}
}

// installationReport tells `doctor` what only the manager knows, with no right but that to create a run.
func (r *runReconciler) installationReport() []metav1.Condition {
	finding := r.Enforcement()
	network := conditions.New(v1alpha1.ConditionNetworkPoliciesEnforced, finding.State == enforcement.Enforced, string(finding.State), finding.Detail)
	if finding.State != enforcement.Enforced && finding.State != enforcement.NotEnforced {
		network.Status = metav1.ConditionUnknown
	}
	if r.StreamsProblem != nil && r.StreamsProblem() != "" {
		return []metav1.Condition{network, conditions.New(v1alpha1.ConditionStreamsWithdrawn, true, "Unreachable", r.StreamsProblem())}
	}
	return []metav1.Condition{network}
}

// isTooLarge knows the refusals of the API server, of etcd and of the gRPC client between them.
func isTooLarge(err error) bool {
	return err != nil && (apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "message larger than max"))
}

// announce logs neither output nor arguments.
func (r *runReconciler) announce(ctx context.Context, run *v1alpha1.CommandRun, outcome verdict.Verdict, status *v1alpha1.CommandRunStatus) {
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

func placementOf(run *v1alpha1.CommandRun) string {
	if host, shared := hostOf(run); shared {
		return string(host.Role)
	}
	return "pod"
}
