// Package screen follows the modes that a program switches a terminal into, so that another terminal can be put
// into them, or this one taken out of them.
package screen

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// mode is a pair of escape sequences: away from a terminal's default, and back to it.
type mode struct{ enter, leave string }

func private(number string) mode { return mode{"\x1b[?" + number + "h", "\x1b[?" + number + "l"} }

var modes = []mode{
	// The alternate screens.
	private("1049"), private("1047"), private("47"),
	// Other codes for the arrow keys and the keypad, and a hidden cursor.
	private("1"), {"\x1b=", "\x1b>"}, {"\x1b[?25l", "\x1b[?25h"},
	// Reports of the mouse, of the focus and of pasted text.
	private("1000"), private("1002"), private("1003"), private("1006"), private("1004"), private("2004"),
}

var switches = regexp.MustCompile(`\x1b(?:[=>]|\[\?([0-9;]{1,32})([hl]))`)

// longestSwitch is the most that switches matches.
const longestSwitch = 36

// Modes are those that the output so far has left on.
type Modes struct {
	on uint32
	// rest may be the start of a sequence.
	rest []byte
}

// Write never fails.
func (m *Modes) Write(output []byte) (int, error) {
	data := output
	if len(m.rest) > 0 {
		data = slices.Concat(m.rest, output)
	}
	for _, found := range switches.FindAllSubmatch(data, -1) {
		m.note(string(found[0]))
		for number := range strings.SplitSeq(string(found[1]), ";") {
			m.note("\x1b[?" + number + string(found[2]))
		}
	}
	// Seeing the last sequence twice changes nothing.
	end := data[max(0, len(data)-longestSwitch):]
	if m.rest = m.rest[:0]; bytes.IndexByte(end, 0x1b) >= 0 {
		m.rest = append(m.rest, end[bytes.LastIndexByte(end, 0x1b):]...)
	}
	return len(output), nil
}

func (m *Modes) note(sequence string) {
	for index, one := range modes {
		switch sequence {
		case one.enter:
			m.on |= 1 << index
		case one.leave:
			m.on &^= 1 << index
		}
	}
}

// Enter returns what puts a plain terminal into these modes.
func (m *Modes) Enter() string { return m.join(func(one mode) string { return one.enter }) }

// Leave returns what makes the terminal plain again.
func (m *Modes) Leave() string { return m.join(func(one mode) string { return one.leave }) }

func (m *Modes) join(sequence func(mode) string) string {
	var all strings.Builder
	for index, one := range modes {
		if m.on&(1<<index) != 0 {
			all.WriteString(sequence(one))
		}
	}
	return all.String()
}
