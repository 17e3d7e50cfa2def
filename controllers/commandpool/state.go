package commandpool

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

const (
	// Starting a pod takes a node far more time than a short command does, so a refill waits until no
	// pod has been taken for burstGap, though never longer than burstLimit.
	burstGap   = 250 * time.Millisecond
	burstLimit = time.Second

	// unseenLimit gives up on a pod that was deleted before the cache showed it.
	unseenLimit = 10 * time.Second
)

var retries = backoff.Policy{First: 500 * time.Millisecond, Longest: time.Minute, Factor: 2}

// poolState is what one pool's reconciles remember. Losing it costs a surplus pod at worst.
type poolState struct {
	// unseen are pods that were created and are not in the cache yet.
	unseen map[string]time.Time
	// used are the pods that were taken at the last look.
	used                 map[string]bool
	burstStart, burstEnd time.Time

	revision string
	// failure is why the last pod could not be made, and no other is tried before retryAt.
	failure               error
	failingSince, retryAt time.Time
}

func (s *poolState) observe(members []member, planned *corev1.Pod, now time.Time) {
	used := map[string]bool{}
	for _, one := range members {
		name := one.pod.Name
		delete(s.unseen, name)
		if one.used && !s.used[name] {
			s.noteTaken(now)
		}
		used[name] = one.used
	}
	s.used = used
	maps.DeleteFunc(s.unseen, func(_ string, created time.Time) bool { return now.Sub(created) >= unseenLimit })
	if planned != nil && runnerpod.Revision(planned) != s.revision {
		s.revision, s.failure, s.retryAt = runnerpod.Revision(planned), nil, time.Time{}
	}
}

func (s *poolState) noteTaken(now time.Time) {
	if s.burstStart.IsZero() {
		s.burstStart = now
	}
	s.burstEnd = now.Add(burstGap)
}

// pauseForBurst returns how long to leave the pool alone. Nothing is put off while someone waits.
func (s *poolState) pauseForBurst(waiting int, now time.Time) time.Duration {
	if pause := min(s.burstEnd.Sub(now), s.burstStart.Add(burstLimit).Sub(now)); pause > 0 && waiting == 0 {
		return pause
	}
	s.burstStart = time.Time{}
	return 0
}

func (s *poolState) created(name string, now time.Time) {
	s.unseen[name], s.failure = now, nil
}

// backOff starts over after a quiet spell, and at once if it is only the budget that has to refill.
func (s *poolState) backOff(failure error, now time.Time) {
	if now.Sub(s.retryAt) > retries.Longest || obstacle.IsThrottled(failure) {
		s.failingSince = now
	}
	s.failure, s.retryAt = failure, now.Add(retries.After(now.Sub(s.failingSince)))
}
