package process

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// OutOfMemoryKills is how many processes the kernel has killed for memory in the cgroup that is
// mounted at root. It is 0 where the kernel does not say.
func OutOfMemoryKills(root string) int {
	for _, versionedFile := range []string{"memory.events", "memory/memory.oom_control"} {
		counters, _ := os.ReadFile(filepath.Join(root, versionedFile))
		for line := range strings.Lines(string(counters)) {
			if value, found := strings.CutPrefix(line, "oom_kill "); found {
				kills, _ := strconv.Atoi(strings.TrimSpace(value))
				return kills
			}
		}
	}
	return 0
}

// OOMKillsContainer reports whether the kernel kills every process of the cgroup that is mounted at
// root, and not just one, when it runs out of memory.
func OOMKillsContainer(root string) bool {
	setting, _ := os.ReadFile(filepath.Join(root, "memory.oom.group"))
	return strings.TrimSpace(string(setting)) == "1"
}
