package attach

import (
	"bytes"
	"time"

	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// A prompt or an escape sequence may happen to end as a secret begins. Up to chanceBytes of that are shown
	// once nothing has followed for chancePause.
	chanceBytes, chancePause = 2, 30 * time.Millisecond
	// What was typed counts as the source of an echo for echoPatience.
	echoPatience = time.Second
	maxLineBytes = 1 << 10
)

// screenMasker masks what a terminal shows. Unlike the log's masker, it cannot hold back all that might begin a
// secret, because a person is waiting for it. The hub's mutex guards it.
type screenMasker struct {
	capture.Masker
	hub     *Hub
	secrets *capture.Secrets
	typed   []byte
	typedAt time.Time
	pause   *time.Timer
}

func (s *screenMasker) noteTyped(keys []byte) {
	if time.Since(s.typedAt) > echoPatience {
		s.typed = s.typed[:0]
	}
	s.typed, s.typedAt = append(s.typed, keys[max(0, len(keys)-maxLineBytes):]...), time.Now()
	s.typed = s.typed[:copy(s.typed, s.typed[max(0, len(s.typed)-maxLineBytes):])]
}

func (s *screenMasker) append(secrets *capture.Secrets, chunk []byte) {
	if s.pause != nil {
		s.pause.Stop()
	}
	s.secrets, s.pause = secrets, nil
	s.Append(secrets, chunk)
	switch newest := chunk[max(0, len(chunk)-s.Held()):]; {
	case s.Held() == 0:
	case time.Since(s.typedAt) <= echoPatience && bytes.Contains(s.typed, newest):
		s.flush()
	case s.Held() <= chanceBytes:
		var pause *time.Timer
		pause = time.AfterFunc(chancePause, func() {
			defer s.hub.change()()
			if s.pause == pause {
				s.flush()
			}
		})
		s.pause = pause
	}
}

func (s *screenMasker) flush() { s.Flush(s.secrets) }

// resume returns where a terminal's new reader begins: with the line that the last one was in, such as a prompt. The
// first messages stand in for all before that, and switch on the modes that the program expects.
func (o *Output) resume() (offset int64, first []socket.Message) {
	offset = max(o.seen, o.window.Start())
	for offset > max(o.window.Start(), o.seen-maxLineBytes) && o.window.Peek(offset-1, 1)[0] != '\n' {
		offset--
	}
	modes := o.modes.Enter()
	// Then the reader gets the very bytes that have switched them on.
	if int64(len(modes)) > offset {
		modes = ""
	}
	first = append(first, socket.Message{Kind: streamapi.FrameAck, Stream: o.stream, Length: offset - int64(len(modes))})
	if modes != "" {
		first = append(first, socket.DataOf(o.stream, []byte(modes)))
	}
	return offset, first
}
