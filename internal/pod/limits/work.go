package limits

import (
	"time"

	"golang.org/x/sys/unix"
)

// notableWork is too little CPU time to take a notable amount of memory, disk or process IDs.
const notableWork = 500 * time.Microsecond

// work is the CPU time that the container's commands have used. What sleeps cannot grow, so the guard reads
// nothing else while this stands still, and a node full of waiting commands pays next to nothing.
type work struct {
	cpu   time.Duration
	known bool
}

func workIn(cgroup Cgroup) work {
	var own unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own)
	all := cgroup.cpuUsed()
	return work{all - time.Duration(own.Nano()), err == nil && all > 0}
}

// advance reports whether commands may have done anything since it last said so.
func (w *work) advance(now work) bool {
	if w.known && now.known && (now.cpu-w.cpu).Abs() < notableWork {
		return false
	}
	*w = now
	return true
}
