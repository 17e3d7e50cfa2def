// Package window keeps the part of a stream that has not been acknowledged.
package window

// Past doublingLimit a ring grows by an eighth, since doubling would waste megabytes.
const doublingLimit = 2 << 20

// Window holds a stream's bytes from Start to End, and allocates only as much as it has had to hold. It is not
// safe for concurrent use.
type Window struct {
	ring       []byte
	start, end int64
}

// Start is the offset of the first byte that is held.
func (w *Window) Start() int64 { return w.start }

// End is the offset of the next byte to come.
func (w *Window) End() int64 { return w.end }

// Len is how many bytes are held.
func (w *Window) Len() int { return int(w.end - w.start) }

// Append adds the next bytes of the stream.
func (w *Window) Append(chunk []byte) {
	if needed := w.Len() + len(chunk); needed > len(w.ring) {
		w.MoveTo(make([]byte, max(needed, 512, min(2*len(w.ring), doublingLimit), len(w.ring)+len(w.ring)/8)))
	}
	for len(chunk) > 0 {
		copied := copy(w.ring[w.end%int64(len(w.ring)):], chunk)
		w.end, chunk = w.end+int64(copied), chunk[copied:]
	}
}

// MoveTo takes the bytes to a ring of the caller's, which has room for them.
func (w *Window) MoveTo(ring []byte) {
	old := *w
	w.ring, w.end = ring, w.start
	for w.end < old.end {
		w.Append(old.Peek(w.end, old.Len()))
	}
}

// Peek returns some of the bytes from offset on, and none only if offset is not held. They stay valid until
// they are dropped.
func (w *Window) Peek(offset int64, limit int) []byte {
	if offset < w.start || offset >= w.end {
		return nil
	}
	data := w.ring[offset%int64(len(w.ring)):]
	return data[:min(len(data), limit, int(w.end-offset))]
}

// DropBefore forgets the bytes before offset. One past End skips the stream ahead.
func (w *Window) DropBefore(offset int64) {
	w.start = max(w.start, offset)
	w.end = max(w.end, offset)
}

// Free drops every byte, and the memory.
func (w *Window) Free() { w.ring, w.start = nil, w.end }
