package pods

import (
	"cmp"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/objects"
)

// Releases are the pods that their owners no longer want. Each says so anew at every reconcile,
// so a new leader needs none of the old one's.
type Releases struct {
	// changed is told of a pod that has just been released.
	changed func(pod types.NamespacedName)

	mutex   sync.Mutex
	byOwner map[objects.Ref]map[types.UID]time.Time
}

// NewReleases returns a set without pods. changed must not block.
func NewReleases(changed func(pod types.NamespacedName)) *Releases {
	return &Releases{changed: changed, byOwner: map[objects.Ref]map[types.UID]time.Time{}}
}

// Set replaces an owner's released pods.
func (r *Releases) Set(owner objects.Ref, now time.Time, pods ...*corev1.Pod) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	before := r.byOwner[owner]
	delete(r.byOwner, owner)
	if len(pods) > 0 {
		r.byOwner[owner] = map[types.UID]time.Time{}
	}
	for _, pod := range pods {
		if r.byOwner[owner][pod.UID] = cmp.Or(before[pod.UID], now); before[pod.UID].IsZero() {
			r.changed(client.ObjectKeyFromObject(pod))
		}
	}
}

// Since returns when a pod's owner released it, or zero.
func (r *Releases) Since(pod *corev1.Pod) time.Time {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.byOwner[objects.OwnerOf(pod)][pod.UID]
}
