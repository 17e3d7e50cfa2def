// Package pods makes runner pods, and notes which of them their owners no longer want. Deleting them is
// left to the pod controller.
package pods

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/isolation"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=create
// +kubebuilder:rbac:groups="",resources=podtemplates;limitranges;resourcequotas,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get

// namespaceLifetime is how long a pool goes by what it last read of its namespace.
const namespaceLifetime = 30 * time.Second

const errTooManyPods = obstacle.Waiting("waiting because this namespace has as many runner pods as the manager has memory for: " +
	"delete some, or raise the manager's memory limit")

// Options are what a Provisioner needs.
type Options struct {
	Store     objects.Store
	Builder   runnerpod.Builder
	Keys      *keyring.Keyring
	Isolation *isolation.Guard
	Budgets   budget.Set
	// Expect, if set, lets a pod announce itself.
	Expect func(*corev1.Pod) runnerpod.Announcing
}

// Provisioner plans and creates pods.
type Provisioner struct {
	Options
	// namespaces spares a pool's runs a request each.
	namespaces *utilcache.Expiring
	// resourcesAreKept is set once admission is known to leave a pod's resources alone.
	resourcesAreKept atomic.Bool
}

// NewProvisioner returns a provisioner.
func NewProvisioner(options Options) *Provisioner {
	return &Provisioner{Options: options, namespaces: utilcache.NewExpiring()}
}

// PlanForPool returns the pod that a pool should have, without a name, or the obstacle to it. It is called
// for each of the pool's runs, so it reads caches: a pool corrects itself.
func (p *Provisioner) PlanForPool(ctx context.Context, pool *objects.Pool) (*corev1.Pod, error) {
	if pool.Unreadable != nil {
		return nil, pool.Unreadable
	}
	request := runnerpod.Request{Owner: runnerpod.AsOwner(runnerpod.RolePool, pool), Runner: pool.Spec.Runner}
	// By the pool's UID, so that nothing is taken from an earlier namespace of that name.
	key := namespaceKey(pool)
	remembered, known := p.namespaces.Get(key)
	if request.Namespace, _ = remembered.(runnerpod.Namespace); !known {
		if !p.Budgets.Requests.Spend(pool.Namespace, 1) {
			return nil, budget.ErrRequests
		}
		var err error
		if request.Namespace, err = p.ReadNamespace(ctx, pool.Namespace, pool.Spec.Network); err != nil {
			return nil, err
		}
	}
	planned, err := p.plan(ctx, p.Store, pool, request)
	if !known && err == nil {
		p.namespaces.Set(key, request.Namespace, namespaceLifetime)
	} else if obstacle.IsRefused(err) {
		p.namespaces.Delete(key)
	}
	return planned, err
}

func namespaceKey(pool *objects.Pool) string {
	return fmt.Sprint(pool.UID, pool.Generation)
}

// Replan has a pool's next plan rest on its namespace as it is then.
func (p *Provisioner) Replan(pool *objects.Pool) {
	p.namespaces.Delete(namespaceKey(pool))
}

// CreateForPool returns the name of a new pod like the planned one.
func (p *Provisioner) CreateForPool(ctx context.Context, pool *objects.Pool, planned *corev1.Pod) (string, error) {
	if err := p.admit(pool.Namespace, 1); err != nil {
		return "", err
	}
	pod := planned.DeepCopy()
	pod.GenerateName = runnerpod.PoolPrefix(pool.Name)
	return p.create(ctx, pod)
}

// CreateOwn creates the one pod of a run or a workspace. It always returns an error: what to wait for, if
// nothing failed. Such an owner gets one chance, so this reads no cache that could refuse it wrongly.
func (p *Provisioner) CreateOwn(ctx context.Context, owner client.Object, request runnerpod.Request) (err error) {
	const requests = 3
	if err := p.admit(owner.GetNamespace(), requests); err != nil {
		return err
	}
	network := request.Runner.Network
	// A usable workload opens its own network.
	if request.Workload != nil {
		network = ""
	}
	if request.Namespace, err = p.ReadNamespace(ctx, owner.GetNamespace(), network); err != nil {
		return err
	}
	pod, err := p.plan(ctx, p.Store.Live, owner, request)
	if err != nil {
		return err
	}
	pod.Name = request.Owner.ChildName()
	if _, err := p.create(ctx, pod); err != nil {
		return err
	}
	return sessions.View{}.Waiting(pod)
}

func (p *Provisioner) admit(namespace string, requests int) error {
	switch {
	case !p.Budgets.Pods.HasRoom(namespace, 1):
		return errTooManyPods
	case !p.Budgets.Requests.Spend(namespace, requests):
		return budget.ErrRequests
	default:
		return nil
	}
}

// ReadNamespace refuses a network mode that the namespace does not allow.
func (p *Provisioner) ReadNamespace(ctx context.Context, name string, network v1alpha1.Network) (runnerpod.Namespace, error) {
	var current corev1.Namespace
	if err := p.Store.Live.Get(ctx, types.NamespacedName{Name: name}, &current); err != nil {
		return runnerpod.Namespace{}, err
	}
	if network == v1alpha1.NetworkCluster && current.Labels[v1alpha1.AllowClusterNetworkLabel] != "true" {
		return runnerpod.Namespace{}, obstacle.Refused(fmt.Sprintf(
			"network Cluster is not allowed in this namespace; an administrator can allow it with: kubectl label namespace %s %s=true",
			name, v1alpha1.AllowClusterNetworkLabel))
	}
	return runnerpod.NamespaceOf(&current), nil
}

// RequireRoot refuses a pod that needs its namespace's label for root, if the namespace does not have it now.
func (p *Provisioner) RequireRoot(ctx context.Context, pod *corev1.Pod) error {
	refusal := runnerpod.ImageRefusal(pod)
	if runnerpod.MayBeRoot(pod) {
		refusal = runnerpod.RootRefusal(pod.Namespace, "commands can be root in "+runnerpod.Describe(pod))
	}
	if refusal == nil {
		return nil
	}
	if namespace, err := p.ReadNamespace(ctx, pod.Namespace, ""); err != nil || namespace.AllowsRoot() {
		return err
	}
	return refusal
}

func (p *Provisioner) plan(ctx context.Context, templates client.Reader, owner client.Object, request runnerpod.Request) (*corev1.Pod, error) {
	// A workspace gets its pod in any case once it has files, so that they can be copied out.
	if request.ClaimName == "" {
		if err := p.Isolation.Refusal(request.Runner.Network); err != nil {
			return nil, err
		}
	}
	if err := p.complete(ctx, templates, owner, &request); err != nil {
		return nil, err
	}
	pod, err := p.Builder.Build(request)
	if err != nil {
		return nil, err
	}
	if pod.Labels[netpolicy.EgressLabel], err = p.Isolation.Egress(ctx, pod); err != nil {
		return nil, err
	}
	return pod, nil
}

func (p *Provisioner) complete(ctx context.Context, templates client.Reader, owner client.Object, request *runnerpod.Request) (err error) {
	request.ManagerKey = p.Keys.Current()
	if request.Source, err = readSource(ctx, templates, owner, *request); err != nil {
		return err
	}
	var ranges corev1.LimitRangeList
	err = p.Store.List(ctx, &ranges, client.InNamespace(request.Namespace.Name), client.UnsafeDisableDeepCopy)
	// In a fixed order, or the same inputs could give pods of different revisions.
	slices.SortFunc(ranges.Items, func(a, b corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	request.LimitRanges = ranges.Items
	return err
}
