// Package conditions makes conditions, and gives them their times.
package conditions

import (
	"context"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

const maxMessageBytes = 2048

// Stamp completes the conditions that replace previous. Messages quote users and pods, so each is made
// one bounded line that a terminal shows as text.
func Stamp(previous []metav1.Condition, generation int64, now time.Time, next ...metav1.Condition) []metav1.Condition {
	for index := range next {
		condition := &next[index]
		condition.ObservedGeneration, condition.LastTransitionTime = generation, metav1.NewTime(now)
		if before := meta.FindStatusCondition(previous, condition.Type); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
		condition.Message = OneLine(condition.Message, maxMessageBytes)
	}
	return next
}

// OneLine makes text from a user or a pod fit for a message.
func OneLine(text string, maxBytes int) string {
	return capture.Clip(strings.Map(blankControl, text), maxBytes)
}

func blankControl(char rune) rune {
	if unicode.IsControl(char) {
		return ' '
	}
	return char
}

// New returns a condition that is True or False.
func New(kind string, holds bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

// Readiness returns the conditions of a pool or a workspace. Helm and Flux wait while Reconciling is
// there, and fail when Stalled is.
func Readiness(reason, message string) []metav1.Condition {
	ready := New(v1alpha1.ConditionReady, reason == v1alpha1.ReasonReady, reason, message)
	switch {
	case v1alpha1.IsStalled(reason):
		return []metav1.Condition{ready, New(v1alpha1.ConditionStalled, true, reason, message)}
	case reason == v1alpha1.ReasonPending:
		return []metav1.Condition{ready, New(v1alpha1.ConditionReconciling, true, reason, message)}
	default:
		return []metav1.Condition{ready}
	}
}

// Host is a pool or a workspace.
type Host interface {
	client.Object
	Readiness() metav1.Condition
}

// Update stores a host's next status, and logs its Ready condition if the reason is new.
func Update(ctx context.Context, writer client.StatusClient, host, next Host) error {
	err := writer.Status().Update(ctx, next)
	if before, now := host.Readiness(), next.Readiness(); err == nil && before.Reason != now.Reason {
		log.FromContext(ctx).Info("Readiness changed", "from", before.Reason, "to", now.Reason, "cause", now.Message)
	}
	return err
}
