// Package budget bounds what one namespace, and all of them together, can make the manager hold or do.
package budget

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/commandrun/commandrun/internal/manager/metrics"
)

const mebibyte = 1 << 20

// Set is every budget of one manager.
type Set struct {
	// Pods counts runner pods, and Reports the runs that their agents hold.
	Pods, Reports *Budget
	// These are bytes: of running commands' output, of results that are not stored yet, of commands on
	// their way to an agent, of messages being read from one, and of the streams API's buffers.
	Snapshots, Results, Orders, Intake, Streams *Budget
	// Requests are those to the API server that an object can cause many of, and Traffic is bytes from agents.
	Requests, Traffic *Rate
	Output            *Output
}

// DefaultMemory is the memory limit for which the sizes below are chosen.
const DefaultMemory = 512 * mebibyte

// NewSet scales the budgets to a manager's memory limit. storedOutput is in bytes.
func NewSet(memory, storedOutput int64) Set {
	sized := func(name string, guaranteed, perNamespace, total int64) *Budget {
		scale := float64(memory) / DefaultMemory
		return New(name, Limits{guaranteed, int64(scale * float64(perNamespace)), int64(scale * float64(total))})
	}
	return Set{
		Pods:      sized("pods", 16, 1000, 2000),
		Reports:   sized("reports", 128, 8192, 16384),
		Snapshots: sized("snapshots", mebibyte/4, 8*mebibyte, 16*mebibyte),
		Results:   sized("results", mebibyte, 32*mebibyte, 48*mebibyte),
		Orders:    sized("orders", mebibyte, 16*mebibyte, 32*mebibyte),
		Intake:    sized("intake", mebibyte, 8*mebibyte, 16*mebibyte),
		Streams:   sized("streams", 2*mebibyte, 64*mebibyte, 96*mebibyte),
		// The burst admits one run that names as many Secrets as a run can.
		Requests: NewRate("requests", 50, 1200),
		Traffic:  NewRate("traffic", 32*mebibyte, 64*mebibyte),
		Output:   NewOutput(storedOutput),
	}
}

// Limits say how much may be held.
type Limits struct {
	// Guaranteed is what a namespace gets even when others hold the total.
	Guaranteed, PerNamespace, Total int64
}

// Budget is an amount that namespaces take from and give back.
type Budget struct {
	limits   Limits
	used     prometheus.Gauge
	exceeded prometheus.Counter

	mutex sync.Mutex
	held  holdings
}

// New returns a budget of which nothing is held. The name labels its metrics.
func New(name string, limits Limits) *Budget {
	metrics.BudgetLimit.WithLabelValues(name).Set(float64(limits.Total))
	return &Budget{limits: limits, used: metrics.BudgetUsed.WithLabelValues(name), exceeded: metrics.BudgetExceeded.WithLabelValues(name)}
}

// Take reports whether the namespace got the amount.
func (b *Budget) Take(namespace string, amount int64) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.hasRoom(namespace, amount) {
		return false
	}
	b.add(namespace, amount)
	return true
}

// HasRoom reports whether Take would succeed.
func (b *Budget) HasRoom(namespace string, amount int64) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.hasRoom(namespace, amount)
}

// Add records an amount that is held whether or not there is room. A negative one gives it back.
func (b *Budget) Add(namespace string, amount int64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.add(namespace, amount)
}

// hasRoom admits anything to a namespace that holds nothing, or the largest item might wait for good.
func (b *Budget) hasRoom(namespace string, amount int64) bool {
	own := b.held.byNamespace[namespace]
	if own == 0 || own+amount <= b.limits.Guaranteed || (own+amount <= b.limits.PerNamespace && b.held.total+amount <= b.limits.Total) {
		return true
	}
	b.exceeded.Inc()
	return false
}

func (b *Budget) add(namespace string, amount int64) {
	b.held.add(namespace, amount)
	b.used.Set(float64(b.held.total))
}

type holdings struct {
	byNamespace map[string]int64
	total       int64
}

func (h *holdings) add(namespace string, amount int64) {
	if h.byNamespace == nil {
		h.byNamespace = map[string]int64{}
	}
	h.total += amount
	if h.byNamespace[namespace] += amount; h.byNamespace[namespace] == 0 {
		delete(h.byNamespace, namespace)
	}
}
