package process

import (
	"bytes"
	"cmp"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Description is what one process is doing. Its texts are the command's own and not yet masked.
type Description struct {
	PID, ParentPID int
	Name           string
	CommandLine    string
	State          string
	Wait
}

// Wait is what a process waits for, in plain words.
type Wait struct {
	On string
	// Network is set when the wait is for another host.
	Network bool
}

const (
	waitChild    = "waiting for a child"
	waitSleeping = "sleeping"
	waitLock     = "waiting for a lock or another thread"
	waitEvents   = "waiting for input or a timer"
	waitFIFO     = "opening a named pipe that has no other end"
)

// Describe says what the tree's first processes are doing.
func (t *Tree) Describe(limit int) []Description {
	var all []Description
	sockets := &socketTable{}
	for member := range t.members() {
		commandLine := bytes.ReplaceAll(bytes.TrimRight(readProc(member.pid, "cmdline"), "\x00"), []byte{0}, []byte(" "))
		described := Description{PID: member.pid, ParentPID: member.parent, Name: member.name, CommandLine: cmp.Or(string(commandLine), member.name)}
		described.State, described.Wait = describeState(member, sockets)
		if all = append(all, described); len(all) == limit {
			break
		}
	}
	return all
}

func describeState(process stat, sockets *socketTable) (string, Wait) {
	switch process.state {
	case stateRunning:
		return "running", Wait{}
	case stateZombie:
		return "zombie", Wait{}
	case stateStopped, stateTraced:
		return "stopped", Wait{On: "stopped by a signal"}
	case stateBlocked:
		return "blocked", Wait{On: "waiting for a disk or a file system"}
	default:
		return "sleeping", asOwner(process.pid, func() Wait { return waitOf(process.pid, sockets) })
	}
}

func waitOf(pid int, sockets *socketTable) Wait {
	call := strings.Fields(string(readProc(pid, "syscall")))
	if len(call) < 2 {
		return waitOfKernelFunction(string(readProc(pid, "wchan")))
	}
	number, _ := strconv.Atoi(call[0])
	descriptor, _ := strconv.ParseInt(call[1], 0, 32)
	switch modernSyscall(number) {
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_SPLICE,
		unix.SYS_CONNECT, unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		return waitOfDescriptor(pid, int(descriptor), "reading", sockets)
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDFILE:
		return waitOfDescriptor(pid, int(descriptor), "writing to", sockets)
	case unix.SYS_WAIT4, unix.SYS_WAITID:
		return Wait{On: waitChild}
	case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_RESTART_SYSCALL:
		return Wait{On: waitSleeping}
	case unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT:
		return Wait{On: "waiting for a signal"}
	case unix.SYS_FLOCK, unix.SYS_FCNTL:
		return Wait{On: "waiting for a lock on " + descriptorTarget(pid, int(descriptor))}
	case unix.SYS_OPENAT:
		return Wait{On: waitFIFO}
	case unix.SYS_FUTEX:
		// The first thread of a Go or Java program sits here while another waits for the network.
		return cmp.Or(sockets.mostTelling(pid), Wait{On: waitLock})
	case unix.SYS_PPOLL, unix.SYS_PSELECT6, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2:
		return cmp.Or(sockets.mostTelling(pid), Wait{On: waitEvents})
	default:
		return waitOfKernelFunction(string(readProc(pid, "wchan")))
	}
}

func waitOfDescriptor(pid, descriptor int, verb string, sockets *socketTable) Wait {
	target := descriptorTarget(pid, descriptor)
	switch {
	case strings.HasPrefix(target, "pipe:"):
		return Wait{On: verb + " a pipe"}
	case strings.HasPrefix(target, "socket:"):
		return cmp.Or(sockets.find(target).wait, Wait{On: verb + " a local socket"})
	default:
		return Wait{On: verb + " " + target}
	}
}

func descriptorTarget(pid, descriptor int) string {
	target, _ := os.Readlink(procPath(pid, "fd/"+strconv.Itoa(descriptor)))
	return cmp.Or(target, "a file")
}

// waitOfKernelFunction serves where the system call is hidden. The names vary by kernel, so it
// matches their parts.
func waitOfKernelFunction(name string) Wait {
	for _, known := range [][2]string{
		{"pipe_read", "reading a pipe"}, {"pipe_write", "writing to a pipe"}, {"do_wait", waitChild},
		{"nanosleep", waitSleeping}, {"futex", waitLock}, {"poll", waitEvents}, {"wait_for_partner", waitFIFO},
	} {
		if strings.Contains(name, known[0]) {
			return Wait{On: known[1]}
		}
	}
	return Wait{On: "waiting"}
}
