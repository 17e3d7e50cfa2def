package process

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Group is the live processes that came from one command, whether it still runs or has left them.
type Group struct {
	// ID is the command's, or else stands for a session.
	ID string
	// Name is that of its oldest process.
	Name string
	// Tasks counts threads too.
	Tasks   int
	members []stat
}

// Consumption is what a group's processes hold, and what they and the children they have waited for
// have written.
type Consumption struct {
	Tasks, MemoryBytes, DiskBytes, WrittenBytes int64
}

// Groups sorts all of the agent's descendants, but for shepherds and zombies, by ID.
func (s *Supervisor) Groups() map[string]*Group {
	all, pids := map[int]stat{}, numberedEntries("/proc")
	for _, pid := range pids {
		if process, alive := readStat(pid); alive {
			all[pid] = process
		}
	}
	groups, ids := map[string]*Group{}, map[int]string{}
	for _, pid := range pids {
		process := all[pid]
		id := s.groupOf(pid, all, ids)
		if id == "" || (process.state == stateZombie && process.threads <= 1) || s.shepherdOf(pid) != nil {
			continue
		}
		if groups[id] == nil {
			groups[id] = &Group{ID: id, Name: process.name}
		}
		groups[id].Tasks += process.threads
		groups[id].members = append(groups[id].members, process)
	}
	return groups
}

func (s *Supervisor) groupOf(pid int, all map[int]stat, ids map[int]string) string {
	process, alive := all[pid]
	if id, known := ids[pid]; known || !alive {
		return id
	}
	// Marked first, because parents read at different moments can seem to form a loop.
	ids[pid] = ""
	if process.parent == s.self {
		ids[pid] = s.groupOfChild(process)
	} else {
		ids[pid] = s.groupOf(process.parent, all, ids)
	}
	return ids[pid]
}

func (s *Supervisor) groupOfChild(child stat) string {
	if shepherd := s.shepherdOf(child.pid); shepherd != nil {
		if tree := shepherd.tree.Load(); tree != nil {
			return tree.launch.id
		}
		return ""
	}
	if marker := s.markerOf(child); marker != "" {
		return marker
	}
	return "session " + strconv.Itoa(child.session)
}

// Consumption reads what the group uses now.
func (g *Group) Consumption() Consumption {
	used := Consumption{Tasks: int64(g.Tasks)}
	for _, member := range g.members {
		// Pages that files back are left out, since the kernel can take those away.
		const resident, shared = 1, 2
		if pages := strings.Fields(string(readProc(member.pid, "statm"))); len(pages) > shared {
			used.MemoryBytes += (parseCount(pages[resident]) - parseCount(pages[shared])) * int64(os.Getpagesize())
		}
		counters := Counters(readPrivate(member.pid, "io"))
		used.DiskBytes += counters["write_bytes"]
		used.WrittenBytes += counters["wchar"]
	}
	return used
}

// Counters reads a file of the kernel's that has a name and a number on each line.
func Counters(content []byte) map[string]int64 {
	counters := map[string]int64{}
	for line := range strings.Lines(string(content)) {
		name, value, _ := strings.Cut(line, " ")
		counters[strings.TrimSuffix(name, ":")] = parseCount(value)
	}
	return counters
}

func parseCount(text string) int64 {
	count, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return count
}

// Pause stops the group's processes, but for those that were stopped already, until resume is called.
func (g *Group) Pause() (resume func()) {
	signalAwake := func(signal unix.Signal) {
		for _, member := range g.members {
			if member.state != stateStopped && member.state != stateTraced {
				send(member.pid, signal)
			}
		}
	}
	signalAwake(unix.SIGSTOP)
	return func() { signalAwake(unix.SIGCONT) }
}

// KillGroup ends a group, and waits a moment for its processes to be gone. It stops them all before it
// kills any, as Tree.Kill does.
func (s *Supervisor) KillGroup(group *Group) {
	for end := time.Now().Add(time.Second); group != nil && time.Now().Before(end); group = s.Groups()[group.ID] {
		for pass, before := 0, 0; pass < freezePasses && len(group.members) > before; pass++ {
			before = len(group.members)
			group.Pause()
			if group = s.Groups()[group.ID]; group == nil {
				return
			}
		}
		for _, member := range group.members {
			send(member.pid, unix.SIGKILL)
		}
		time.Sleep(settlePause)
	}
}
