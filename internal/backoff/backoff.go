// Package backoff says how long to pause before trying again.
package backoff

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Policy is a series of pauses that grow by a factor.
type Policy struct {
	First, Longest time.Duration
	Factor         float64
}

// Poll is for what no event announces, such as a Secret or room in a quota.
var Poll = Policy{First: 250 * time.Millisecond, Longest: 10 * time.Second, Factor: 1.2}

// After returns the pause that is due when the waiting has lasted so long. It goes by time and not by
// attempts, since an event may bring an attempt early.
func (p Policy) After(waited time.Duration) time.Duration {
	pauses := wait.Backoff{Duration: p.First, Factor: p.Factor, Cap: p.Longest, Steps: math.MaxInt}
	for {
		pause := pauses.Step()
		if waited -= pause; waited < 0 || pause >= p.Longest {
			return pause
		}
	}
}

// Sleep pauses as is due for a wait that began at since. It returns ctx's error if that ends first.
func (p Policy) Sleep(ctx context.Context, since time.Time) error {
	return Sleep(ctx, wait.Jitter(p.After(time.Since(since)), 0.2))
}

// Sleep returns ctx's error if that ends before the pause does.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
