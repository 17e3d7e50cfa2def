package limits

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// diskUse follows what the kubelet will count. Measuring that means visiting every file, so it goes by the
// growth of the node's file systems, which has other pods' in it too, until that could matter.
type diskUse struct {
	limit, margin int64
	paths         []string
	// since is when the container started. Files of the image that have not changed since then are free.
	since time.Time
	// measuring lets one measurement and its consequences finish before the next.
	measuring sync.Mutex
	// urgent is set during one that began with no room left.
	urgent atomic.Bool

	mutex sync.Mutex
	ceiling
	measured, suspected int64
	known               bool
	filled              []int64
}

func (d *diskUse) start(config Config) {
	d.limit, d.paths, d.since = config.DiskBytes, config.DiskPaths, time.Now()
	d.margin = min(max(d.limit/10, 32*mebibyte), 512*mebibyte, d.limit/4)
	d.filled, d.known = make([]int64, len(d.paths)), !config.HasFiles
	d.estimate()
	d.suspected = 0
}

// estimate returns how much could at least still be written, and whether it is time to measure. That is at
// half the way, because what others delete hides some of the growth.
func (d *diskUse) estimate() (headroom int64, isDue bool) {
	if d.limit == 0 {
		return math.MaxInt64, false
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	var growth int64
	for index, path := range d.paths {
		var stats unix.Statfs_t
		if unix.Statfs(path, &stats) == nil {
			filled := int64(stats.Blocks-stats.Bfree) * stats.Bsize
			growth, d.filled[index] = max(growth, filled-d.filled[index]), filled
		}
	}
	d.suspected += growth
	room := d.level(d.limit, d.margin, d.measured) - d.measured
	return room - d.suspected, !d.known || d.suspected >= room/2
}

// measure reports whether the use has reached the ceiling, which it then raises.
func (d *diskUse) measure() (isOver bool) {
	d.mutex.Lock()
	d.suspected = 0
	d.mutex.Unlock()
	used := diskUsage(d.paths, d.since, nil)
	d.mutex.Lock()
	defer d.mutex.Unlock()
	// What an earlier container left is no one's fault now.
	wasKnown := d.known
	d.measured, d.known = used, true
	if isOver = used >= d.level(d.limit, d.margin, used); isOver {
		d.raiseAbove(d.limit, used)
	}
	return isOver && wasKnown
}

// undoReservations is for a pod that is past its very limit, as fallocate can take it in an instant.
func (d *diskUse) undoReservations() {
	if d.measured >= d.limit {
		diskUsage(d.paths, d.since, freeReserved)
		d.measure()
	}
}

func (g *Guard) checkDisk() time.Duration {
	g.disk.measuring.Lock()
	defer g.disk.measuring.Unlock()
	headroom, isDue := g.disk.estimate()
	if !isDue {
		return pauseFor(headroom)
	}
	g.disk.urgent.Store(headroom <= 0)
	defer g.disk.urgent.Store(false)
	began, measured := time.Now(), make(chan bool, 1)
	go func() { measured <- g.disk.measure() }()
	var isOver bool
	select {
	case isOver = <-measured:
	case <-time.After(timeToFill(headroom)):
		// It must not run past the limit while it is being measured.
		if writer := g.history.fastest(takeCensus(g.supervisor), onDisk, notable); writer != nil {
			defer writer.Pause()()
			isOver = <-measured
			began = time.Now()
		} else {
			isOver = <-measured
		}
	}
	if isOver {
		g.endWriter()
		// It has written a little more meanwhile.
		g.disk.measure()
		g.disk.undoReservations()
		return shortestPause
	}
	// If no one here was writing, it was another pod's growth, and measuring should not take all the time.
	return min(max(shortestPause, time.Since(began)), longestPause)
}

// endWriter blames the youngest activity if no process shows the writes, as after fallocate. It prefers one
// that has no process: an upload, or a command that has just ended.
func (g *Guard) endWriter() {
	now, active := takeCensus(g.supervisor), g.activities()
	if writer := g.history.fastest(now, onDisk, notable); writer != nil || len(active) == 0 {
		g.end(writer, Disk)
		return
	}
	slices.Reverse(active)
	if index := slices.IndexFunc(active, func(one *activity) bool { return now[one.id].group == nil }); index >= 0 {
		active[index].blame(Disk)
	} else {
		g.end(now[active[0].id].group, Disk)
	}
}
