package limits

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/commandrun/commandrun/internal/pod/process"
)

// noLimit is below what cgroup v1 shows for none.
const noLimit = 1 << 60

// Cgroup is where the container's own cgroup is mounted, be it of version 1 or 2. What the kernel does not
// say counts as 0.
type Cgroup string

// read returns the first of the files that exists.
func (c Cgroup) read(names ...string) []byte {
	for _, name := range names {
		if content, err := os.ReadFile(filepath.Join(string(c), name)); err == nil {
			return content
		}
	}
	return nil
}

func (c Cgroup) number(names ...string) int64 {
	number, _ := strconv.ParseInt(strings.TrimSpace(string(c.read(names...))), 10, 64)
	return number
}

// OOMKills is how many processes the kernel has killed for memory.
func (c Cgroup) OOMKills() int64 {
	return process.Counters(c.read("memory.events", "memory/memory.oom_control"))["oom_kill"]
}

// OOMKillsAll reports whether the kernel kills every process, and not just one, when memory runs out.
func (c Cgroup) OOMKillsAll() bool {
	return c.number("memory.oom.group") == 1
}

// memoryLimit is read each time, since a pod can be resized. Swap that may still be used adds to it.
func (c Cgroup) memoryLimit() int64 {
	limit := c.number("memory.max", "memory/memory.limit_in_bytes")
	if limit == 0 || limit >= noLimit {
		return 0
	}
	return limit + max(0, c.number("memory.swap.max")-c.number("memory.swap.current"))
}

// memoryHeld leaves out the page cache and all else that the kernel can reclaim.
func (c Cgroup) memoryHeld() (all, shared int64) {
	counters := process.Counters(c.read("memory.stat", "memory/memory.stat"))
	shared = counters["shmem"]
	for _, name := range []string{"rss", "anon", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"} {
		all += counters[name]
	}
	return all + shared, shared
}

// cpuUsed is 0 if the kernel does not say.
func (c Cgroup) cpuUsed() time.Duration {
	if nanos := c.number("cpuacct/cpuacct.usage"); nanos > 0 {
		return time.Duration(nanos)
	}
	return time.Duration(process.Counters(c.read("cpu.stat"))["usage_usec"]) * time.Microsecond
}

func (c Cgroup) tasks() int64 {
	return c.number("pids.current", "pids/pids.current")
}
