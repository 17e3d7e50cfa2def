package enforcement

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	// startLimit allows for a node that an autoscaler has to add.
	startLimit   = 5 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// test has two pods try the probe port: a control that must reach it, and one that a policy closes off.
func (m *Monitor) test(ctx context.Context, place *ownNamespace, patience time.Duration) (Finding, error) {
	removePods := func() error {
		return m.Writer.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(m.Network.ManagerNamespace), client.HasLabels{netpolicy.ProbeLabel})
	}
	// An earlier leader may have left its own.
	if err := cmp.Or(removePods(), netpolicy.Ensure(ctx, m.Live, m.Writer, m.Network.ProbePolicies()...)); err != nil {
		return Finding{}, err
	}
	defer removePods() //nolint:errcheck // The next test, or this manager's end, removes them too.
	control, closed := m.testPod(place, podlayout.Reached, laterPatience), m.testPod(place, podlayout.Blocked, patience)
	if err := cmp.Or(m.Writer.Create(ctx, control), m.Writer.Create(ctx, closed)); err != nil {
		return Finding{}, err
	}
	if outcome, err := m.await(ctx, control); outcome != podlayout.Reached {
		return Finding{}, cmp.Or(err, fmt.Errorf("a pod that is allowed to cannot reach port %d of the manager: open it in the cluster's firewall", podlayout.ProbePort))
	}
	outcome, err := m.await(ctx, closed)
	switch opening := m.Network.OpeningProbePort(closed, place.policies.Items); {
	case outcome == podlayout.Blocked:
		return Finding{Enforced, "a NetworkPolicy kept one test pod from a port that the other reached"}, nil
	case opening != "":
		return Finding{Inconclusive, fmt.Sprintf("the NetworkPolicy %s/%s lets the manager's test pods connect anywhere: exclude pods labelled %s from it",
			m.Network.ManagerNamespace, opening, netpolicy.ProbeLabel)}, err
	default:
		return Finding{NotEnforced, "a test pod reached a port that its NetworkPolicy denies"}, err
	}
}

func (m *Monitor) testPod(place *ownNamespace, wanted podlayout.ProbeOutcome, patience time.Duration) *corev1.Pod {
	pod := m.Pods.Probe(&place.manager, wanted, patience, m.Network.ProbeAddresses())
	pod.GenerateName, pod.Labels[netpolicy.ProbeLabel] = "commandrun-probe-", string(wanted)
	return pod
}

func (m *Monitor) await(ctx context.Context, pod *corev1.Pod) (podlayout.ProbeOutcome, error) {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startLimit, false, func(polling context.Context) (bool, error) {
		if err := m.Live.Get(polling, client.ObjectKeyFromObject(pod), pod); err != nil {
			return false, err
		}
		if trouble := runnerpod.Trouble(pod); trouble != "" && m.current().State == Untested {
			m.finding.Store(&Finding{Untested, fmt.Sprintf("the manager's test pod %s/%s has not run: %s", pod.Namespace, pod.Name, trouble)})
		}
		return runnerpod.Failure(pod) != "", nil
	})
	if outcome := runnerpod.ProbeOutcome(pod); outcome == podlayout.Reached || outcome == podlayout.Blocked {
		return outcome, nil
	}
	return "", fmt.Errorf("the test pod %s/%s did not finish: %s", pod.Namespace, pod.Name, cmp.Or(runnerpod.Trouble(pod), fmt.Sprint(err)))
}
