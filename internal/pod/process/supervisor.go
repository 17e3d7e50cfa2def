// Package process starts commands, keeps each one's descendants together, describes them and ends
// them. It is the only package that starts processes, and the only one that waits for them.
//
// A container has no writable cgroup, so each command runs under a shepherd: a small subreaper, to
// which its orphans move. The agent holds the pipes and the deadlines itself, and carries on when a
// command stops or kills its shepherd. Processes that outlive their command need none, and move to the agent.
package process

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// spareLifetime is how long an idle shepherd waits for another command. The last one waits for good.
const spareLifetime = 3 * time.Second

// maxSpawns allows for shepherds that another command happens to kill as they start.
const maxSpawns = 3

// Supervisor owns all children of this process. There must be only one.
type Supervisor struct {
	self int
	// lastThread is the highest ID of this process's threads, which commands must not limit.
	lastThread int

	mutex     sync.Mutex
	shepherds map[int]*shepherd
	spares    []*shepherd
	trees     map[*Tree]struct{}
	// kept are the finished commands that have left processes, by ID, and keptSessions their sessions.
	kept         map[string]*launch
	keptSessions map[int]string
	sweepIsDue   bool
}

// NewSupervisor makes this process adopt and reap orphans. Its executable must call
// RunShepherdIfAsked first thing.
func NewSupervisor() (*Supervisor, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	s := &Supervisor{self: os.Getpid(), shepherds: map[int]*shepherd{}, trees: map[*Tree]struct{}{}, kept: map[string]*launch{}, keptSessions: map[int]string{}}
	if s.self == 1 {
		var err error
		if s.lastThread, err = hardenInit(); err != nil {
			return nil, err
		}
	}
	childChanged := make(chan os.Signal, 1)
	signal.Notify(childChanged, unix.SIGCHLD)
	go func() {
		for range childChanged {
			s.reap()
		}
	}()
	return s, nil
}

// Warm readies a spare shepherd in the background, so that the next command need not wait for one. If
// that fails, so may that command, which then says why.
func (s *Supervisor) Warm() {
	go func() {
		spare, err := s.takeSpare(), error(nil)
		if spare == nil {
			spare, err = s.spawn()
		}
		if err == nil {
			s.keepSpare(spare)
		}
	}()
}

// Start hands a command to a shepherd. An error means that the command did not run; so does a
// *StartError in the tree's Exit. The caller keeps its own copies of the command's files.
func (s *Supervisor) Start(command Command) (*Tree, error) {
	launch, err := prepare(command)
	if err != nil {
		return nil, err
	}
	for spawns := 0; ; {
		chosen := s.takeSpare()
		if err = nil; chosen == nil {
			spawns++
			chosen, err = s.spawn()
		}
		if err == nil {
			tree := s.assignTree(chosen, launch)
			if err = chosen.send(launch.request, command.Files); err == nil {
				return tree, nil
			}
			// Some command killed or stopped this shepherd, and it cannot have read the whole request.
			s.forget(tree)
			s.kill(chosen)
		}
		if spawns == maxSpawns || errors.Is(err, os.ErrDeadlineExceeded) {
			launch.cleanUp()
			return nil, explainFork(err)
		}
	}
}

// kill leaves alone a shepherd that has been reaped, whose PID may be another's.
func (s *Supervisor) kill(unwanted *shepherd) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.shepherds[unwanted.pid] == unwanted {
		send(unwanted.pid, unix.SIGKILL)
	}
}

func (s *Supervisor) assignTree(chosen *shepherd, launch *launch) *Tree {
	tree := newTree(s, chosen, launch)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.trees[tree] = struct{}{}
	chosen.tree.Store(tree)
	return tree
}

func (s *Supervisor) forget(tree *Tree) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.trees, tree)
	tree.shepherd.tree.Store(nil)
}

func (s *Supervisor) spawn() (*shepherd, error) {
	// The lock keeps the reaper from meeting a child that is not registered yet.
	s.mutex.Lock()
	spawned, err := forkShepherd(s.lastThread)
	if err == nil {
		s.shepherds[spawned.pid] = spawned
	}
	s.mutex.Unlock()
	if err != nil {
		return nil, err
	}
	if err = spawned.awaitReady(); err != nil {
		s.kill(spawned)
	}
	return spawned, err
}

func (s *Supervisor) takeSpare() *shepherd {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.spares) == 0 {
		return nil
	}
	spare := s.spares[len(s.spares)-1]
	s.spares = s.spares[:len(s.spares)-1]
	spare.expiry.Stop()
	return spare
}

func (s *Supervisor) keepSpare(spare *shepherd) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.shepherds[spare.pid] != spare {
		return
	}
	s.spares = append(s.spares, spare)
	spare.expiry = time.AfterFunc(spareLifetime, func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if len(s.spares) > 1 && s.removeSpare(spare) {
			spare.dismiss()
		}
	})
}

func (s *Supervisor) removeSpare(spare *shepherd) bool {
	index := slices.Index(s.spares, spare)
	if index >= 0 {
		s.spares = slices.Delete(s.spares, index, index+1)
	}
	return index >= 0
}

// shepherdOf returns nil if the process is no shepherd.
func (s *Supervisor) shepherdOf(pid int) *shepherd {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.shepherds[pid]
}

func (s *Supervisor) treesWhere(matches func(*Tree) bool) []*Tree {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var found []*Tree
	for tree := range s.trees {
		if matches(tree) {
			found = append(found, tree)
		}
	}
	return found
}
