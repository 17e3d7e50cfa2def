package process

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
)

const (
	stateRunning = 'R'
	stateBlocked = 'D'
	stateStopped = 'T'
	stateTraced  = 't'
	stateZombie  = 'Z'
)

// stat is the part of /proc/PID/stat that we use.
type stat struct {
	pid, parent, group, session int
	name                        string
	threads                     int
	state                       byte
	startTicks                  uint64
}

func readStat(pid int) (process stat, alive bool) {
	line := readProc(pid, "stat")
	// The name may hold spaces and parentheses of its own.
	nameStart, nameEnd := bytes.IndexByte(line, '(')+1, bytes.LastIndexByte(line, ')')
	if nameEnd < nameStart {
		return stat{}, false
	}
	const state, parent, group, session, threads, startTime = 0, 1, 2, 3, 17, 19
	fields := strings.Fields(string(line[nameEnd+1:]))
	if len(fields) <= startTime {
		return stat{}, false
	}
	process = stat{pid: pid, name: string(line[nameStart:nameEnd]), state: fields[state][0]}
	process.parent, _ = strconv.Atoi(fields[parent])
	process.group, _ = strconv.Atoi(fields[group])
	process.session, _ = strconv.Atoi(fields[session])
	process.threads, _ = strconv.Atoi(fields[threads])
	process.startTicks, _ = strconv.ParseUint(fields[startTime], 10, 64)
	return process, true
}

func procPath(pid int, name string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + name
}

// readProc returns nothing for a process that has ended or hides the file.
func readProc(pid int, name string) []byte {
	data, _ := os.ReadFile(procPath(pid, name))
	return data
}

// asOwner calls read with the rights of a process's user. A container's root has no right to look into others'.
func asOwner[T any](pid int, read func() T) (result T) {
	owner := users.Own()
	if entry := (unix.Stat_t{}); users.CanSwitch() && unix.Stat(procPath(pid, ""), &entry) == nil {
		owner = users.Account{UID: entry.Uid, GID: entry.Gid}
	}
	_ = owner.Do(func() error {
		result = read()
		return nil
	})
	return result
}

func readPrivate(pid int, name string) []byte {
	return asOwner(pid, func() []byte { return readProc(pid, name) })
}

// numberedEntries lists the processes, threads or descriptors in a directory of /proc, in order.
func numberedEntries(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(-1)
	var numbers []int
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func ticksSinceBoot() uint64 {
	const tick = 10 * time.Millisecond
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return uint64(now.Nano() / int64(tick))
}
