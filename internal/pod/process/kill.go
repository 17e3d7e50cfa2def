package process

import (
	"iter"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// killPatience is how long Kill waits for processes that SIGKILL does not end at once.
	killPatience   = 10 * time.Second
	killPause      = 20 * time.Millisecond
	signalPatience = 5 * time.Second
	// freezePasses bounds the chase after processes that fork while they are being stopped.
	freezePasses = 16

	settleLimit = 30 * time.Millisecond
	settlePause = 2 * time.Millisecond
)

// Terminate sends SIGTERM to the whole tree, waits for it to end within the grace period, and then
// kills what is left. It reports whether the tree is empty.
func (t *Tree) Terminate(grace time.Duration) bool {
	end := time.Now().Add(grace)
	t.started.await(grace)
	// A stopped process acts on no signal but SIGKILL.
	t.signalEach(t.members(), end, unix.SIGTERM, unix.SIGCONT)
	return t.empty.await(time.Until(end)) || t.Kill()
}

// Signal sends a signal to each process of the tree once, and reports whether the command was still running.
func (t *Tree) Signal(signal unix.Signal) bool {
	end := time.Now().Add(signalPatience)
	if !t.started.await(signalPatience) || t.leader() == 0 {
		return false
	}
	// Listed first, or what a handler starts would get the signal too.
	t.signalEach(slices.Values(slices.Collect(t.members())), end, signal)
	return true
}

func (t *Tree) signalEach(members iter.Seq[stat], end time.Time, signals ...unix.Signal) {
	sendAll := func(target int) {
		for _, signal := range signals {
			send(target, signal)
		}
	}
	group := t.leader()
	sendAll(-group)
	for member := range members {
		if time.Now().After(end) {
			break
		}
		if member.group != group {
			sendAll(member.pid)
		}
	}
}

// Kill ends the whole tree at once, without forking. It reports whether the tree is empty.
func (t *Tree) Kill() bool {
	end := time.Now().Add(killPatience)
	for !t.empty.isSet() && time.Now().Before(end) {
		send(-t.leader(), unix.SIGKILL)
		for target := range t.freeze() {
			send(target, unix.SIGKILL)
		}
		t.empty.await(killPause)
	}
	return t.empty.isSet()
}

// freeze stops every process and group of the tree, and returns them as targets for kill(2). Killing
// a fork loop one by one would only free PIDs for the survivors; stopped processes keep theirs.
func (t *Tree) freeze() map[int]struct{} {
	frozen := map[int]struct{}{}
	stop := func(target int) {
		if _, done := frozen[target]; !done {
			frozen[target] = struct{}{}
			send(target, unix.SIGSTOP)
		}
	}
	for pass, before := 0, -1; pass < freezePasses && len(frozen) > before; pass++ {
		before = len(frozen)
		for member := range t.members() {
			// A group cannot span sessions, so it lies within the run, unless it is the shepherd's.
			if member.group != t.shepherd.pid {
				stop(-member.group)
			}
			stop(member.pid)
		}
	}
	return frozen
}

// send never lets 0 or -1 through, which would signal the agent's own group or everything.
func send(target int, signal unix.Signal) {
	if target > 1 || target < -1 {
		_ = unix.Kill(target, signal)
	}
}

// Settle counts the processes that outlive the command. It first gives busy ones a moment, because
// the `tee` of `exec > >(tee log)` is only just passing on the last output.
func (t *Tree) Settle() (survivors int) {
	end := time.Now().Add(settleLimit)
	for calmLooks := 0; calmLooks < 2 && time.Now().Before(end); {
		if t.empty.await(settlePause) {
			return 0
		}
		survivors = 0
		calmLooks++
		for member := range t.members() {
			if member.state != stateZombie {
				survivors++
			}
			if member.state == stateRunning || member.state == stateBlocked {
				calmLooks = 0
			}
		}
	}
	return survivors
}
