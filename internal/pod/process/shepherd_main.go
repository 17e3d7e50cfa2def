package process

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// commandNiceness lets the agent hold a deadline among thousands of busy processes. It costs commands
// nothing otherwise: between containers, only their CPU requests count.
const commandNiceness = 19

// RunShepherdIfAsked never returns in a process that a Supervisor started as a shepherd.
func RunShepherdIfAsked() {
	if len(os.Args) != 3 || os.Args[1] != shepherdArgument {
		return
	}
	// No one reads a shepherd's error: whatever ends it, the agent takes over.
	_ = runShepherd(os.Args[2])
	os.Exit(0)
}

func runShepherd(lastAgentThread string) error {
	// Commands inherit the seccomp filter and the signal mask from the thread that forks them.
	runtime.LockOSThread()
	lastThread, err := strconv.Atoi(lastAgentThread)
	if err := errors.Join(err, os.Chdir("/"), catchSignals(), unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)); err != nil {
		return err
	}
	protectLimits(lastThread)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	// Whatever the runtime left open must not reach commands.
	for _, descriptor := range numberedEntries("/proc/self/fd") {
		unix.CloseOnExec(descriptor)
	}
	socket, err := unixConn(shepherdSocket)
	if err != nil {
		return err
	}
	requests, events := gob.NewDecoder(socket), gob.NewEncoder(socket)
	// Without the agent there is no one to tell, and the next receive ends the shepherd.
	tell := func(news event) { _ = events.Encode(news) }
	tell(event{Kind: eventReady})
	for original := ownLimits(); ; {
		next, files, err := receive(socket, requests)
		if err != nil {
			return err
		}
		usage := runCommand(next, files, tell)
		// The next command would inherit the limits that this one has set on its parent.
		if ownLimits() != original {
			return nil
		}
		tell(event{Kind: eventEmpty, Usage: usage})
	}
}

func ownLimits() (limits [unix.RLIMIT_RTTIME + 1]unix.Rlimit) {
	for resource := range limits {
		_ = unix.Getrlimit(resource, &limits[resource])
	}
	return limits
}

func receive(socket *net.UnixConn, requests *gob.Decoder) (next request, files []int, err error) {
	control := make([]byte, unix.CmsgSpace(3*4))
	_, size, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return next, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return next, nil, errors.Join(err, io.EOF)
	}
	if files, err = unix.ParseUnixRights(&messages[0]); err != nil {
		return next, nil, err
	}
	err = requests.Decode(&next)
	return next, files, err
}

// runCommand runs one command and reaps until none of its descendants is left.
func runCommand(next request, files []int, tell func(event)) (total Usage) {
	leader, err := forkCommand(next, files)
	closeDescriptors(files...)
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		tell(event{Kind: eventFailed, Errno: errno})
	} else {
		_ = next.User.Do(func() error { return unix.Setpriority(unix.PRIO_PGRP, leader, commandNiceness) })
		tell(event{Kind: eventStarted, PID: leader})
	}
	for {
		pid, status, usage, err := peekEndedChild()
		if err != nil {
			return total
		}
		total = total.plus(&usage)
		// Told before it is reaped: if the shepherd is killed in between, the agent inherits the zombie.
		if pid == leader {
			tell(event{Kind: eventExited, Status: status, Usage: total})
			leader = 0
		}
		_, _ = unix.Wait4(pid, nil, unix.WALL, nil)
	}
}

func forkCommand(next request, files []int) (int, error) {
	// Out of memory, the kernel should pick the command before its shepherd or the agent.
	const scoreFile = "/proc/self/oom_score_adj"
	if own, err := os.ReadFile(scoreFile); err == nil && os.WriteFile(scoreFile, []byte("1000"), 0) == nil {
		defer func() { _ = os.WriteFile(scoreFile, bytes.TrimSpace(own), 0) }()
	}
	var credential *syscall.Credential
	if !next.User.IsOwn() {
		credential = &syscall.Credential{Uid: next.User.UID, Gid: next.User.GID, Groups: next.User.Groups}
	}
	return syscall.ForkExec(next.Path, next.Args, &syscall.ProcAttr{
		Dir:   next.Dir,
		Env:   next.Env,
		Files: []uintptr{uintptr(files[0]), uintptr(files[1]), uintptr(files[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: next.OnTerminal, Credential: credential},
	})
}

// peekEndedChild waits for a child to end and leaves it a zombie. It fails when there is no child.
func peekEndedChild() (pid int, status unix.WaitStatus, usage unix.Rusage, err error) {
	const exited, trapped = 1, 4 // CLD_EXITED, CLD_TRAPPED
	for {
		switch child, err := peekChild(0, &usage); {
		case err != nil:
			return 0, 0, usage, err
		case child.code == trapped:
			// The child asked its parent to trace it, and has only stopped for a signal. It gets that signal.
			_, _ = unix.Wait4(int(child.pid), nil, unix.WALL, nil)
			_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(child.pid), 0, uintptr(child.status), 0, 0)
		case child.code == exited:
			return int(child.pid), unix.WaitStatus(child.status << 8), usage, nil
		default:
			return int(child.pid), unix.WaitStatus(child.status), usage, nil
		}
	}
}
