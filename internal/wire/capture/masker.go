package capture

import (
	"bytes"
	"unicode/utf8"
)

var mask = []byte("***")

// Masker replaces secrets in a stream, however it is cut into chunks. Secrets that overlap become one
// mask. It holds back only bytes that could still turn out to start a secret.
type Masker struct {
	// Emit receives the masked stream. It must not keep the chunk.
	Emit func(chunk []byte)
	// KeepsWidth gives a mask a star for each character, since a program on a terminal counts on its columns.
	KeepsWidth bool
	// Count is how many masks it has emitted.
	Count int64

	held []byte
	// covered is how many held bytes belong to a mask that was already emitted.
	covered int
}

// Append masks the next bytes. The set may grow between calls.
func (m *Masker) Append(secrets *Secrets, chunk []byte) {
	if len(m.held) > 0 {
		m.held = append(m.held, chunk...)
		chunk = m.held
	}
	m.scan(secrets, chunk, false)
}

// Held is how many bytes it is holding back.
func (m *Masker) Held() int { return len(m.held) }

// Flush emits what is held back. A secret that has begun there is no longer recognised.
func (m *Masker) Flush(secrets *Secrets) {
	m.scan(secrets, m.held, true)
}

func (m *Masker) scan(secrets *Secrets, data []byte, final bool) {
	done, decided := m.covered, len(data)
	for offset, end := 0, 0; secrets != nil && offset < len(data); offset++ {
		if offset == end {
			offset, end = secrets.nextCandidates(data, offset)
		}
		length, undecided := secrets.match(data[offset:])
		if undecided && !final {
			decided = offset
			break
		}
		if length == 0 {
			continue
		}
		if offset >= done {
			m.Emit(data[done:offset])
			m.Count++
		}
		if m.KeepsWidth {
			m.Emit(bytes.Repeat(mask[:1], utf8.RuneCount(data[min(max(done, offset), offset+length):offset+length])))
		} else if offset >= done {
			m.Emit(mask)
		}
		done = max(done, offset+length)
	}
	if decided > done {
		m.Emit(data[done:decided])
	}
	m.covered = max(0, done-decided)
	m.held = append(m.held[:0], data[decided:]...)
}
