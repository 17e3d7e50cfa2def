package attach

import (
	"errors"
	"io"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// wideInputBytes is less than what output gets: more makes input no faster.
const wideInputBytes = 3 << 20

// input is what has arrived for the command and has not been passed to it.
type input struct {
	buffer
	// writer is the caller whose bytes these are. Its offsets start at origin.
	writer string
	origin int64
	ended  bool
	// isBeingWritten is set while Feed uses the window's bytes without the mutex.
	isBeingWritten bool
	// size is a terminal's latest, until resize is there to take it.
	size   streamapi.TerminalSize
	resize func(streamapi.TerminalSize)
}

// limit is the offset up to which the writer may send.
func (i *input) limit() int64 { return i.window.Start() + int64(i.allowance()) - i.origin }

func (h *Hub) takeInput(data []byte) error {
	in := &h.input
	switch {
	case in.ended && !h.isTerminal():
		return errors.New("input came after its end")
	case in.window.Len()+len(data) > in.allowance():
		return errors.New("more input came than there was room for")
	}
	in.window.Append(data)
	if in.window.End() >= narrowBytes {
		in.tryWidening(h.pod, wideInputBytes)
	}
	if h.Stdout.masker != nil {
		h.Stdout.masker.noteTyped(data)
	}
	return nil
}

func (h *Hub) endInput(length int64) error {
	if length != h.input.window.End()-h.input.origin {
		return errors.New("the input's end is not at the length that has arrived")
	}
	h.input.ended = true
	return nil
}

// Feed writes the input to the command until it has ended, which it reports, or until the command has.
func (h *Hub) Feed(command io.Writer) (whole bool) {
	for {
		data, whole := h.awaitInput()
		if data == nil {
			return whole
		}
		count, err := command.Write(data)
		done := h.change()
		h.input.window.DropBefore(h.input.window.Start() + int64(count))
		if h.input.isBeingWritten = false; h.closed {
			h.input.free(h.pod)
		}
		if done(); err != nil {
			return false
		}
	}
}

func (h *Hub) awaitInput() (data []byte, whole bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for in := &h.input; !h.ended; h.changed.Wait() {
		if data = in.window.Peek(in.window.Start(), socket.MaxDataBytes); data != nil || in.ended {
			in.isBeingWritten = data != nil
			return data, in.ended
		}
	}
	return nil, false
}

// InputState is how far a command's input has come.
type InputState struct {
	// Bytes is how many have arrived.
	Bytes int64
	// Begun is set once a writer has attached, Attached while it is, and Ended once its end has come.
	Begun, Attached, Ended bool
}

// Input says how far the input has come.
func (h *Hub) Input() InputState {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	in := &h.input
	return InputState{Bytes: in.window.End(), Begun: in.writer != "", Attached: h.isConnected(in.writer), Ended: in.ended}
}

// OnResize has resize called with each size that the terminal's caller sends. It must not block.
func (h *Hub) OnResize(resize func(streamapi.TerminalSize)) {
	defer h.change()()
	if h.input.resize = resize; h.input.size.IsValid() {
		resize(h.input.size)
	}
}

func (h *Hub) takeSize(size streamapi.TerminalSize) {
	if h.input.size = size; size.IsValid() && h.input.resize != nil {
		h.input.resize(size)
	}
}
