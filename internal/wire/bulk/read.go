package bulk

import (
	"net"
	"sync"
	"time"
)

const (
	// More than floodBytes in a floodPeriod is a flood. Its reader is woken only for wakeBytes, and so may hear of
	// its last bytes two periods late.
	floodBytes, wakeBytes = 192 << 10, 128 << 10
	floodPeriod           = 2 * time.Millisecond
)

// gatherer keeps a sender that writes one record at a time, as the API server does, from waking us for each.
type gatherer struct {
	conn *net.TCPConn

	mutex sync.Mutex
	since time.Time
	bytes int
	// review is set during a flood.
	review *time.Timer
}

func (g *gatherer) noteRead(bytes int) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.review == nil && time.Since(g.since) > floodPeriod {
		g.since, g.bytes = time.Now(), 0
	}
	if g.bytes += bytes; g.review == nil && g.bytes > floodBytes && wakeFor(g.conn, wakeBytes) {
		g.bytes, g.review = 0, time.AfterFunc(floodPeriod, g.reviewFlood)
	}
}

func (g *gatherer) reviewFlood() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.bytes > floodBytes {
		g.review.Reset(floodPeriod)
	} else {
		wakeFor(g.conn, 1)
		g.review = nil
	}
	g.bytes = 0
}
