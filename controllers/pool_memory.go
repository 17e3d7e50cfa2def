package controllers

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

const (
	// Starting a pod takes a node far more time than a short command does, so a refill waits until no
	// pod has been taken for burstGap, though never longer than burstLimit.
	burstGap   = 250 * time.Millisecond
	burstLimit = time.Second

	firstBackOff, maxBackOff = 500 * time.Millisecond, time.Minute
	// unseenLimit gives up on a pod that was deleted before the cache showed it.
	unseenLimit = 10 * time.Second
)

// poolMemory is what one pool's reconciles remember. Losing it costs a surplus pod at worst.
type poolMemory struct {
	// unseen are pods that were created and are not in the cache yet.
	unseen map[string]time.Time
	// used are the pods that were ever seen with a tenant, which a restarted agent no longer knows.
	used                 map[string]bool
	burstStart, burstEnd time.Time

	revision string
	// failure is why the last pod could not be made, and no other is tried before retryAt.
	failure error
	pause   time.Duration
	retryAt time.Time
}

func (m *poolMemory) observe(members []member, planned *corev1.Pod, now time.Time) {
	used := map[string]bool{}
	for _, one := range members {
		name := one.pod.Name
		delete(m.unseen, name)
		if one.used && !m.used[name] {
			m.noteTaken(now)
		}
		used[name] = one.used || m.used[name]
	}
	m.used = used
	maps.DeleteFunc(m.unseen, func(_ string, created time.Time) bool { return now.Sub(created) >= unseenLimit })
	if planned != nil && runnerpod.Revision(planned) != m.revision {
		m.revision, m.failure, m.pause, m.retryAt = runnerpod.Revision(planned), nil, 0, time.Time{}
	}
}

func (m *poolMemory) noteTaken(now time.Time) {
	if m.burstStart.IsZero() {
		m.burstStart = now
	}
	m.burstEnd = now.Add(burstGap)
}

// pauseForBurst returns how long to leave the pool alone. Nothing is put off while someone waits.
func (m *poolMemory) pauseForBurst(waiting int, now time.Time) time.Duration {
	if pause := min(m.burstEnd.Sub(now), m.burstStart.Add(burstLimit).Sub(now)); pause > 0 && waiting == 0 {
		return pause
	}
	m.burstStart = time.Time{}
	return 0
}

func (m *poolMemory) created(name string, now time.Time) {
	m.unseen[name], m.failure = now, nil
}

func (m *poolMemory) backOff(failure error, now time.Time) {
	if now.Sub(m.retryAt) > maxBackOff {
		m.pause = 0
	}
	m.pause = min(max(2*m.pause, firstBackOff), maxBackOff)
	m.failure, m.retryAt = failure, now.Add(m.pause)
}

func (m *poolMemory) recheck(now time.Time) time.Duration {
	if m.retryAt.After(now) {
		return m.retryAt.Sub(now)
	}
	return poolResync
}
