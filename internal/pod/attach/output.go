package attach

import (
	"slices"
	"sync/atomic"

	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/screen"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// graceBytes is room for what a command's last processes, such as a tee, still pass on when it has ended.
	graceBytes = 256 << 10
	// lastBytes of a stream's share are kept free for that, and for what is in its pipe then.
	lastBytes = graceBytes + 320<<10
)

// Output is one stream as attached readers get it. Masked output comes from the log, and is held in memory
// only where the log has no room. Exact output and a terminal's differ from the log, and are never on disk.
type Output struct {
	hub     *Hub
	stream  streamapi.Stream
	stalled atomic.Bool
	// log is nil unless it holds the same bytes.
	log *spool.Spool
	// modes are set for a terminal, and masker too if that is masked.
	modes  *screen.Modes
	masker *screenMasker

	buffer
	grace    int
	released bool
	// seen is the most that any reader has acknowledged.
	seen int64
}

func newOutput(hub *Hub, stream streamapi.Stream, log *spool.Spool) *Output {
	o := &Output{hub: hub, stream: stream}
	if hub.isTerminal() {
		o.modes = &screen.Modes{}
	}
	switch {
	case hub.order.GetUnmasked():
	case hub.isTerminal():
		o.masker = &screenMasker{hub: hub, Emit: o.append, KeepsWidth: true}
	default:
		o.log = log
	}
	return o
}

// AwaitRoom returns how many bytes the command's reader may take next, up to limit.
func (o *Output) AwaitRoom(limit int) (room int, waited bool) {
	o.hub.mutex.Lock()
	defer o.hub.mutex.Unlock()
	defer o.stalled.Store(false)
	for ; ; waited = true {
		if _, held := o.acknowledged(); !held || o.released {
			return limit, waited
		}
		if o.window.Len() >= narrowBytes {
			o.tryWidening(o.hub.pod, streamapi.MaxUnackedBytes)
		}
		if room = max(len(o.share)-lastBytes, narrowBytes) + o.grace - o.window.Len(); room > 0 {
			return min(room, limit), waited
		}
		o.stalled.Store(true)
		o.hub.changed.Wait()
	}
}

// IsStalled reports whether AwaitRoom is waiting for a reader.
func (o *Output) IsStalled() bool { return o.stalled.Load() }

// AllowGrace makes room for a command's last words.
func (o *Output) AllowGrace() {
	defer o.hub.change()()
	o.grace = graceBytes
}

// Release sets whether AwaitRoom returns at once.
func (o *Output) Release(released bool) {
	defer o.hub.change()()
	o.released = released
}

// AppendExact takes the next bytes as the command wrote them.
func (o *Output) AppendExact(secrets *capture.Secrets, chunk []byte) {
	if o.log != nil {
		return
	}
	defer o.hub.change()()
	if o.modes != nil {
		_, _ = o.modes.Write(chunk)
	}
	if o.masker != nil {
		o.masker.append(secrets, chunk)
	} else {
		o.append(chunk)
	}
}

// AppendMasked takes the next bytes as the log got them. It keeps the first inLog of them for good.
func (o *Output) AppendMasked(chunk []byte, inLog int) {
	if o.log == nil {
		return
	}
	defer o.hub.change()()
	if inLog > 0 {
		o.window.DropBefore(o.window.End() + int64(inLog))
	}
	o.append(chunk[inLog:])
}

// Flush follows the last bytes.
func (o *Output) Flush() {
	if o.masker != nil {
		defer o.hub.change()()
		o.masker.flush()
	}
}

// append keeps no more than the latest bytes for a reader who may come later, and none that the log stands for.
func (o *Output) append(chunk []byte) {
	if _, held := o.acknowledged(); !held {
		end, kept := o.window.End()+int64(len(chunk)), int64(narrowBytes)
		if o.log != nil {
			kept = 0
		}
		o.window.DropBefore(end - kept)
		chunk = chunk[int64(len(chunk))-(end-o.window.End()):]
	}
	o.window.Append(chunk)
}

// acknowledged returns the offset of the slowest reader, if there is any.
func (o *Output) acknowledged() (offset int64, held bool) {
	offset = o.window.End()
	for _, one := range o.hub.callers {
		if slices.Contains(one.Streams(), o.stream) {
			offset, held = min(offset, one.Offset(o.stream)), true
		}
	}
	return offset, held
}

func (o *Output) dropAcknowledged() {
	offset, held := o.acknowledged()
	if o.hub.isTerminal() {
		offset -= maxLineBytes
	}
	if held {
		o.window.DropBefore(offset)
	}
}

// read returns either bytes from offset on, or the gap there.
func (o *Output) read(offset int64, limit int) socket.Message {
	missing := o.window.Start() - offset
	message := socket.NewData(o.stream, limit, func(to []byte) int {
		if missing <= 0 || o.log == nil {
			return copy(to, o.window.Peek(offset, limit))
		}
		data, gap, err := o.log.ReadAt(to[:min(int64(limit), missing)], offset)
		if err != nil {
			return 0
		}
		missing = min(missing, gap)
		return len(data)
	})
	if message.Length == 0 {
		return socket.Message{Kind: streamapi.FrameGap, Stream: o.stream, Length: missing}
	}
	return message
}

// isAllIn reports whether the excerpt has every byte that a reader would get.
func (o *Output) isAllIn(excerpt *agentapi.Excerpt) bool {
	return excerpt.Kept().Omitted() == 0 && (o.log != nil || excerpt.GetMaskedCount() == 0)
}

func (o *Output) maskedCount() int64 {
	switch {
	case o.log != nil:
		return o.log.Masked.Load()
	case o.masker != nil:
		return o.masker.Count
	}
	return 0
}
