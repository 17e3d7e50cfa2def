package budget

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
)

const (
	// All namespaces together get this many times the rate of one.
	totalFactor = 4
	// smallSpend is free of the total, so that several floods do not stop ordinary work.
	smallSpend = 8
)

// ErrRequests is the obstacle of a namespace that has used up its requests.
const ErrRequests = obstacle.Throttled("waiting because this namespace has used up its share of the manager's API requests: " +
	"have fewer runs waiting, or name fewer Secrets and ConfigMaps in each")

// Rate is an allowance for each second.
type Rate struct {
	perSecond rate.Limit
	burst     int
	total     *rate.Limiter
	exceeded  prometheus.Counter

	mutex      sync.Mutex
	namespaces map[string]*rate.Limiter
	swept      time.Time
}

// NewRate returns a rate at which each namespace may spend. The name labels its metric.
func NewRate(name string, perSecond rate.Limit, burst int) *Rate {
	return &Rate{
		perSecond: perSecond, burst: burst, total: rate.NewLimiter(totalFactor*perSecond, totalFactor*burst),
		exceeded: metrics.BudgetExceeded.WithLabelValues(name), namespaces: map[string]*rate.Limiter{},
	}
}

// Spend reports whether the namespace may use the amount now.
func (r *Rate) Spend(namespace string, amount int) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	now, amount := time.Now(), min(amount, r.burst)
	own := r.limiter(namespace, now)
	if own.TokensAt(now) < float64(amount) || (amount > smallSpend && !r.total.AllowN(now, amount)) {
		r.exceeded.Inc()
		return false
	}
	return own.AllowN(now, amount)
}

// Pay blocks until the namespace has earned an amount that it has already used.
func (r *Rate) Pay(ctx context.Context, namespace string, amount int) error {
	r.mutex.Lock()
	now := time.Now()
	delay := r.limiter(namespace, now).ReserveN(now, min(amount, r.burst)).DelayFrom(now)
	r.mutex.Unlock()
	if delay == 0 {
		return nil
	}
	r.exceeded.Inc()
	return backoff.Sleep(ctx, delay)
}

func (r *Rate) limiter(namespace string, now time.Time) *rate.Limiter {
	if now.Sub(r.swept) > time.Minute {
		r.swept = now
		maps.DeleteFunc(r.namespaces, func(_ string, idle *rate.Limiter) bool { return idle.TokensAt(now) >= float64(r.burst) })
	}
	if r.namespaces[namespace] == nil {
		r.namespaces[namespace] = rate.NewLimiter(r.perSecond, r.burst)
	}
	return r.namespaces[namespace]
}
