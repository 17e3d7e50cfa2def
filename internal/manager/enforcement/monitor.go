package enforcement

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// +kubebuilder:rbac:namespace=system,groups="",resources=pods,verbs=get;create;deletecollection
// +kubebuilder:rbac:namespace=system,groups="",resources=configmaps,verbs=get;create;update
// +kubebuilder:rbac:namespace=system,groups=networking.k8s.io,resources=networkpolicies,verbs=get;list;create;patch;delete

// RecordName is the ConfigMap in the manager's namespace that keeps the finding for the next leader.
const RecordName = "commandrun-network"

const (
	checkInterval = 3 * time.Second
	// retryInterval follows the first test and one that could not be made, and retestInterval any other.
	retryInterval, retestInterval = 30 * time.Second, 10 * time.Minute
	// Runs wait for the first test. Later ones can give a slow network plugin more time.
	laterPatience = time.Minute
)

// Monitor keeps the finding, as a manager.Runnable of the leader. Enforced is final, so that an outage of
// the network plugin makes runs wait instead of opening them. Deleting the record starts over.
type Monitor struct {
	Live    client.Reader
	Writer  client.Writer
	Pods    runnerpod.Builder
	Network netpolicy.Config
	// PodName is that of this manager.
	PodName string

	finding atomic.Pointer[Finding]
	// consulted keeps an idle cluster from being tested, which could make an autoscaler add a node.
	consulted atomic.Bool
	nextTest  time.Time
	// rejection is nil until a test pod has been tried, and empty once one was admitted.
	rejection atomic.Pointer[string]
}

// Finding returns what is known now.
func (m *Monitor) Finding() Finding {
	m.consulted.Store(true)
	return m.current()
}

// Rejection says why admission does not take a test pod, which has what all runner pods get. It is empty
// if it does.
func (m *Monitor) Rejection() string {
	return ptr.Deref(m.rejection.Load(), "")
}

// tryAdmission finds a mistake in the chart's runner.pod, which no test would while the finding is final.
func (m *Monitor) tryAdmission(ctx context.Context, place *ownNamespace) {
	if last := m.rejection.Load(); last != nil && *last == "" {
		return
	}
	switch err := m.Writer.Create(ctx, m.testPod(place, podlayout.Reached, patience), client.DryRunAll); {
	case err == nil:
		m.rejection.Store(new(""))
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err):
		m.rejection.Store(new(err.Error()))
	}
}

func (m *Monitor) current() Finding {
	if finding := m.finding.Load(); finding != nil {
		return *finding
	}
	return Finding{Untested, "the manager's test pods are starting"}
}

// Start implements manager.Runnable.
func (m *Monitor) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithName("network"))
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := m.check(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot test whether NetworkPolicies are enforced")
			if m.current().State == Untested {
				m.finding.Store(&Finding{Untested, "the manager cannot test it: " + err.Error()})
			}
		}
	}, checkInterval)
	return nil
}

func (m *Monitor) check(ctx context.Context) error {
	record := &corev1.ConfigMap{Namespace: m.Network.ManagerNamespace, Name: RecordName}
	if err := m.Live.Get(ctx, client.ObjectKeyFromObject(record), record); client.IgnoreNotFound(err) != nil {
		return err
	}
	state := State(record.Data["state"])
	recorded := state == Enforced || state == NotEnforced || state == Inconclusive
	if recorded {
		m.set(ctx, Finding{state, record.Data["detail"]})
	} else if m.current().State != Untested {
		m.set(ctx, Finding{Untested, "the manager's test pods are starting"})
		m.nextTest = time.Time{}
	}
	place, err := m.prepare(ctx)
	if err != nil {
		return err
	}
	m.tryAdmission(ctx, place)
	if state == Enforced || time.Now().Before(m.nextTest) || (recorded && !m.consulted.Load()) {
		return nil
	}
	limit, rest := patience, retryInterval
	if recorded {
		limit, rest = laterPatience, retestInterval
	}
	finding, err := m.test(ctx, place, limit)
	if err != nil {
		m.nextTest = time.Now().Add(retryInterval)
		return err
	}
	m.consulted.Store(false)
	m.nextTest = time.Now().Add(rest)
	return m.record(ctx, record, finding)
}

// ownNamespace is what a test needs to know about where it runs.
type ownNamespace struct {
	manager  corev1.Pod
	policies networkingv1.NetworkPolicyList
}

// prepare keeps the probe port reachable.
func (m *Monitor) prepare(ctx context.Context) (*ownNamespace, error) {
	place := &ownNamespace{}
	if err := errors.Join(
		m.Live.Get(ctx, types.NamespacedName{Namespace: m.Network.ManagerNamespace, Name: m.PodName}, &place.manager),
		m.Live.List(ctx, &place.policies, client.InNamespace(m.Network.ManagerNamespace)),
	); err != nil {
		return nil, err
	}
	policy, needed := m.Network.ProbePortPolicy(&place.manager, place.policies.Items)
	if needed {
		return place, netpolicy.Ensure(ctx, m.Live, m.Writer, policy)
	}
	for _, present := range place.policies.Items {
		if present.Name == policy.Name {
			return place, client.IgnoreNotFound(m.Writer.Delete(ctx, &present))
		}
	}
	return place, nil
}

func (m *Monitor) record(ctx context.Context, record *corev1.ConfigMap, finding Finding) (err error) {
	record.Data = map[string]string{"state": string(finding.State), "detail": finding.Detail}
	if record.ResourceVersion == "" {
		err = m.Writer.Create(ctx, record)
	} else {
		err = m.Writer.Update(ctx, record)
	}
	if err == nil {
		m.set(ctx, finding)
	}
	return err
}

func (m *Monitor) set(ctx context.Context, finding Finding) {
	if previous := m.finding.Swap(&finding); previous != nil && previous.State == finding.State {
		return
	}
	log.FromContext(ctx).Info("NetworkPolicies", "state", finding.State, "detail", finding.Detail)
	metrics.NetworkPoliciesEnforced.Reset()
	switch finding.State {
	case Enforced:
		metrics.NetworkPoliciesEnforced.WithLabelValues().Set(1)
	case NotEnforced:
		metrics.NetworkPoliciesEnforced.WithLabelValues().Set(0)
	case Untested, Inconclusive:
	}
}
