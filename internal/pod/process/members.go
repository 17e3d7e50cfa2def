package process

import (
	"iter"
	"strings"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// members yields the tree's processes, zombies included, in the order of their PIDs. It reads /proc
// as it goes, so that stopping early costs little even among thousands.
func (t *Tree) members() iter.Seq[stat] {
	return func(yield func(stat) bool) {
		known := map[int]bool{0: false, 1: false}
		for _, pid := range numberedEntries("/proc") {
			if process, alive := readStat(pid); alive && t.contains(process, known) && !yield(process) {
				return
			}
		}
	}
}

func (t *Tree) contains(process stat, known map[int]bool) bool {
	if member, found := known[process.pid]; found {
		return member
	}
	// Marked first, because parents read at different moments can seem to form a loop.
	known[process.pid] = false
	known[process.pid] = t.descends(process, known)
	return known[process.pid]
}

func (t *Tree) descends(process stat, known map[int]bool) bool {
	switch orphaned := t.orphaned.Load(); {
	case process.parent == t.supervisor.self:
		return orphaned && t.supervisor.shepherdOf(process.pid) == nil && t.ownsOrphan(process)
	case process.parent == t.shepherd.pid && !orphaned:
		return true
	}
	if member, found := known[process.parent]; found {
		return member
	}
	if parent, alive := readStat(process.parent); alive {
		return t.contains(parent, known)
	}
	// The parent ended under our eyes, so the process has another by now.
	moved, alive := readStat(process.pid)
	return alive && moved.parent != process.parent && t.descends(moved, known)
}

// markerOf returns the ID of the command that an orphan came from, if that can be told.
func (s *Supervisor) markerOf(orphan stat) string {
	s.mutex.Lock()
	id := s.keptSessions[orphan.session]
	s.mutex.Unlock()
	if id != "" {
		return id
	}
	return lookUp(strings.Split(string(readPrivate(orphan.pid, "environ")), "\x00"), podlayout.MarkerVariable)
}

// ownsOrphan decides whose a process is when it has no shepherd above it. Its session or its
// environment says; failing both, it belongs to the youngest shepherdless run that is older than it.
func (t *Tree) ownsOrphan(orphan stat) bool {
	marker := t.supervisor.markerOf(orphan)
	var owner *Tree
	for _, tree := range t.supervisor.treesWhere(func(tree *Tree) bool { return tree.orphaned.Load() }) {
		if int64(orphan.session) == tree.leaderPID.Load() || marker == tree.launch.id {
			return tree == t
		}
		if tree.begunTicks <= orphan.startTicks && (owner == nil || tree.begunTicks > owner.begunTicks) {
			owner = tree
		}
	}
	return marker == "" && owner == t
}
