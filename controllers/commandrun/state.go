package commandrun

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/standing"
)

// runState is what one unfinished run's reconciles remember. Losing it costs a few requests.
type runState struct {
	uid       types.UID
	firstSeen time.Time
	// written is the last write. A quick command ends before the cache has seen its binding, and its result
	// should neither wait for that nor fail on a conflict.
	written *objects.Run
	// triedWrite is set even after a write that failed, since that may yet be stored.
	triedWrite bool
	// reads counts how often the input was gathered, and envChecked is set if that last succeeded.
	reads      int
	envChecked bool
	// waitingFor is the last obstacle, which the status may not show yet.
	waitingFor string
	// suspect is the agent to which another manager may have handed the run. It is looked up once for each version.
	suspect     *standing.Agent
	version     string
	versionSeen time.Time
}

// states holds the state of each unfinished run. Only the run's own reconcile touches one.
type states struct {
	mutex sync.Mutex
	runs  map[types.NamespacedName]*runState
}

// latest returns the newer of the cache's copy and our last write.
func (s *states) latest(name types.NamespacedName, cached *objects.Run, now time.Time) (*objects.Run, *runState) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch known := s.runs[name]; {
	case cached == nil || cached.Finished():
		delete(s.runs, name)
	case known == nil || known.uid != cached.UID:
		if s.runs == nil {
			s.runs = map[types.NamespacedName]*runState{}
		}
		s.runs[name] = &runState{uid: cached.UID, firstSeen: now, waitingFor: cached.Verdict().Message}
	case known.written != nil && isNewer(known.written, cached):
		return known.written, known
	default:
		known.written = nil
	}
	return cached, s.runs[name]
}

func isNewer(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}
