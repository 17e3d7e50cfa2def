package budget

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/manager/metrics"
)

const (
	outputName = "stored_output"
	// ExcerptBytes is the output that a result keeps in any case.
	ExcerptBytes = 2 << 10
	// etcd keeps what was deleted until it has been compacted, which takes up to this long.
	compactionTime = 10 * time.Minute
)

// Output is the budget of the output that etcd holds in results.
type Output struct {
	limit int64

	mutex           sync.Mutex
	stored, deleted holdings
}

// NewOutput returns a budget of limit bytes.
func NewOutput(limit int64) *Output {
	metrics.BudgetLimit.WithLabelValues(outputName).Set(float64(limit))
	return &Output{limit: limit}
}

// Stored records a result's output.
func (o *Output) Stored(namespace string, bytes int64) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.stored.add(namespace, bytes)
	metrics.StoredOutputBytes.Set(float64(o.stored.total))
	metrics.BudgetUsed.WithLabelValues(outputName).Set(float64(o.stored.total))
}

// Deleted records that a result is gone.
func (o *Output) Deleted(namespace string, bytes int64) {
	o.Stored(namespace, -bytes)
	if bytes <= ExcerptBytes {
		return
	}
	remember := func(bytes int64) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.deleted.add(namespace, bytes)
	}
	remember(bytes)
	time.AfterFunc(compactionTime, func() { remember(-bytes) })
}

// Denial says why a namespace's next result may keep only an excerpt, or returns nothing. Deleted output
// has a budget of the same size, so that deleting results helps at once and churning them fills nothing.
func (o *Output) Denial(namespace string) (cause string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	switch {
	case o.holdsTooMuch(o.stored, namespace):
		cause = fmt.Sprintf("stored results hold more output than the installation's %g MiB, and this namespace has %g MiB of it: "+
			"delete finished runs, or give them a ttlSecondsAfterFinished", inMebibytes(o.limit), inMebibytes(o.stored.byNamespace[namespace]))
	case o.holdsTooMuch(o.deleted, namespace):
		cause = fmt.Sprintf("this namespace has stored and deleted %g MiB of output in the last %.0f minutes, which etcd still holds: lower spec.output.maxBytes",
			inMebibytes(o.deleted.byNamespace[namespace]), compactionTime.Minutes())
	default:
		return ""
	}
	metrics.BudgetExceeded.WithLabelValues(outputName).Inc()
	return cause
}

// holdsTooMuch first stops those that hold at least the average. The others could go on without end, so
// at half as much again it stops all but those that hold almost nothing.
func (o *Output) holdsTooMuch(held holdings, namespace string) bool {
	const almostNothing = 1.0 / 512
	switch own := held.byNamespace[namespace]; {
	case held.total < o.limit:
		return false
	case held.total < o.limit+o.limit/2:
		return own*int64(len(held.byNamespace)) >= held.total
	default:
		return float64(own) >= almostNothing*float64(o.limit)
	}
}

func inMebibytes(bytes int64) float64 {
	return math.Round(100*float64(bytes)/mebibyte) / 100
}
