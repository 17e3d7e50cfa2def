package process

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startPatience bounds the reaper's wait for a shepherd, which may be stopped and waiting for the reaper.
const startPatience = 100 * time.Millisecond

// childInfo is the start of siginfo_t for SIGCHLD on 64-bit Linux, which x/sys leaves opaque.
type childInfo struct {
	_, _, code, _  int32
	pid, _, status int32
}

// peekChild returns a child that has changed, and leaves it to be waited for. With WNOHANG, its PID is
// 0 when there is none.
func peekChild(options int, usage *unix.Rusage) (childInfo, error) {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_ALL, 0, &info, options|unix.WEXITED|unix.WNOWAIT|unix.WALL, usage); !errors.Is(err, unix.EINTR) {
			return *(*childInfo)(unsafe.Pointer(&info)), err
		}
	}
}

// reap handles every child that has changed, since one SIGCHLD can stand for many.
func (s *Supervisor) reap() {
	for {
		child, err := peekChild(unix.WNOHANG|unix.WSTOPPED, nil)
		if err != nil || child.pid == 0 {
			break
		}
		s.collect(child)
	}
	for _, tree := range s.treesWhere(func(tree *Tree) bool { return tree.orphaned.Load() }) {
		tree.noteIfEmpty()
	}
	s.sweepSoon()
}

func (s *Supervisor) collect(child childInfo) {
	const stopped = 5 // CLD_STOPPED
	pid := int(child.pid)
	own := s.shepherdOf(pid)
	if own == nil && child.code != stopped {
		s.learnLeaders()
	}
	var status unix.WaitStatus
	var usage unix.Rusage
	switch changed, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, &usage); {
	case changed != pid:
	case !status.Stopped():
		s.childEnded(pid, status, &usage)
	case own != nil:
		own.resume()
	}
}

// learnLeaders comes before an orphan is reaped, since that may be a command whose PID we have not heard
// yet: the kernel hands us a dying shepherd's children a moment before the shepherd itself.
func (s *Supervisor) learnLeaders() {
	end := time.Now().Add(startPatience)
	for _, tree := range s.treesWhere(func(tree *Tree) bool { return !tree.started.isSet() }) {
		select {
		case <-tree.started.done:
		case <-tree.shepherd.silent:
			tree.adopt()
		case <-time.After(time.Until(end)):
		}
	}
}

func (s *Supervisor) childEnded(pid int, status unix.WaitStatus, usage *unix.Rusage) {
	s.mutex.Lock()
	dead := s.shepherds[pid]
	delete(s.shepherds, pid)
	s.removeSpare(dead)
	s.mutex.Unlock()
	if dead == nil {
		for _, tree := range s.treesWhere(func(tree *Tree) bool { return tree.leader() == pid }) {
			tree.noteExit(Exit{Status: status}, Usage{}.plus(usage))
		}
		return
	}
	// Its last words say which of the children that we have just adopted is the command.
	<-dead.silent
	if tree := dead.tree.Load(); tree != nil {
		tree.adopt()
	}
}
