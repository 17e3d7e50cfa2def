package execution

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The real-time signals, as the C library numbers them.
const firstRealTimeSignal, lastSignal = 34, 64

// ParseSignal takes a number, or a name with or without SIG, in any case.
func ParseSignal(text string) (unix.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	number, err := strconv.Atoi(name)
	for base, origin := range map[string]int{"RTMIN": firstRealTimeSignal, "RTMAX": lastSignal} {
		if distance, found := strings.CutPrefix(name, base); found && strings.ContainsAny(cmp.Or(distance, "+")[:1], "+-") {
			if number, err = strconv.Atoi(cmp.Or(distance, "0")); origin+number >= firstRealTimeSignal {
				number += origin
			} else {
				number = 0
			}
		}
	}
	if err != nil {
		number = int(unix.SignalNum("SIG" + name))
	}
	if number < 1 || number > lastSignal {
		return 0, fmt.Errorf("%.40q is not a signal: give a name such as TERM, USR1 or RTMIN+1, or a number from 1 to %d", text, lastSignal)
	}
	return unix.Signal(number), nil
}

// Signal sends a signal to each of the command's processes, once it has started. It reports whether the
// command was running.
func (e *Execution) Signal(ctx context.Context, signal unix.Signal) bool {
	select {
	case <-e.begun:
	case <-ctx.Done():
	}
	e.signaling.Lock()
	defer e.signaling.Unlock()
	tree := e.tree.Load()
	return tree != nil && tree.Signal(signal)
}

// forgetTree comes before the tree's shepherd can serve another command, which no signal may reach.
func (e *Execution) forgetTree() {
	e.signaling.Lock()
	defer e.signaling.Unlock()
	e.tree.Store(nil)
}

func signalExitCode(signal unix.Signal) int32 {
	return 128 + int32(signal)
}

func signalName(signal unix.Signal) string {
	return cmp.Or(unix.SignalName(signal), "SIG"+strconv.Itoa(int(signal)))
}
