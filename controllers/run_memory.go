package controllers

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// runMemory holds the last write of each active run. A quick command ends before the cache has seen
// its binding, and its result should neither wait for that nor fail on a conflict.
type runMemory struct {
	mutex sync.Mutex
	runs  map[types.NamespacedName]*recollection
}

type recollection struct {
	uid       types.UID
	firstSeen time.Time
	written   *v1alpha1.CommandRun
}

// latest returns the newer of the cache's copy and our last write.
func (m *runMemory) latest(name types.NamespacedName, fromCache *v1alpha1.CommandRun, now time.Time) *v1alpha1.CommandRun {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch known := m.runs[name]; {
	case fromCache == nil || fromCache.Finished():
		delete(m.runs, name)
	case known == nil || known.uid != fromCache.UID:
		m.runs[name] = &recollection{uid: fromCache.UID, firstSeen: now}
	case known.written != nil && isNewer(known.written, fromCache):
		return known.written
	default:
		known.written = nil
	}
	return fromCache
}

func (m *runMemory) wrote(run *v1alpha1.CommandRun) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.runs[client.ObjectKeyFromObject(run)].written = run
}

func (m *runMemory) firstSeen(run *v1alpha1.CommandRun) time.Time {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.runs[client.ObjectKeyFromObject(run)].firstSeen
}

func isNewer(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}
