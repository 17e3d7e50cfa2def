package process

import (
	"maps"
	"time"
)

// sweepDelay spaces the searches for kept commands whose last process has ended.
const sweepDelay = time.Second

// keep adopts the processes that a finished command has left, so that they cost no shepherd.
func (s *Supervisor) keep(tree *Tree) {
	var sessions []int
	for member := range tree.members() {
		sessions = append(sessions, member.session)
	}
	s.mutex.Lock()
	s.kept[tree.launch.id] = tree.launch
	for _, session := range sessions {
		s.keptSessions[session] = tree.launch.id
	}
	s.mutex.Unlock()
	s.forget(tree)
	s.kill(tree.shepherd)
	s.Warm()
}

// sweepSoon removes the scripts of kept commands that have no process left.
func (s *Supervisor) sweepSoon() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.kept) > 0 && !s.sweepIsDue {
		s.sweepIsDue = true
		time.AfterFunc(sweepDelay, s.sweep)
	}
}

func (s *Supervisor) sweep() {
	s.mutex.Lock()
	s.sweepIsDue = false
	ended := maps.Clone(s.kept)
	s.mutex.Unlock()
	for id := range s.Groups() {
		delete(ended, id)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for id, launch := range ended {
		launch.cleanUp()
		delete(s.kept, id)
	}
	maps.DeleteFunc(s.keptSessions, func(_ int, id string) bool { return s.kept[id] == nil })
}

// IsBusy reports whether any command's process may be alive.
func (s *Supervisor) IsBusy() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.trees)+len(s.kept) > 0
}
