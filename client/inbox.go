package client

import (
	"context"
	"io"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// maxInboxBytes is twice what an agent may send ahead. It is all that a pod can make a caller hold.
const maxInboxBytes = 4 * streamapi.MaxUnackedBytes

// store puts a frame of output in the inbox.
func (a *attachment) store(frame streamapi.Frame, data []byte) {
	if !a.await(func() bool { return a.inbox.Len() < maxInboxBytes }) {
		return
	}
	defer a.change()()
	var header [streamapi.FrameHeaderBytes]byte
	a.inbox.Append(frame.Append(header[:0]))
	a.inbox.Append(data)
	if frame.Kind == streamapi.FrameData || frame.Kind == streamapi.FrameGap {
		a.request.Advance(frame.Stream, frame.Length)
	}
}

// deliver writes the inbox's output, and returns nil after the last.
func (a *attachment) deliver(to *delivery) error {
	to.cursor.Sink = acknowledging{to, a}
	defer func() { to.cursor.Sink = to }()
	_, err := to.cursor.Read(inboxReader{a})
	return err
}

type inboxReader struct{ *attachment }

func (r inboxReader) Read(buffer []byte) (int, error) {
	if !r.await(func() bool { return r.inbox.Len() > 0 || r.over }) {
		return 0, context.Canceled
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.inbox.Len() == 0 {
		return 0, io.EOF
	}
	if r.inbox.Len() >= maxInboxBytes {
		r.changed.Broadcast()
	}
	count := copy(buffer, r.inbox.Peek(r.inbox.Start(), len(buffer)))
	r.inbox.DropBefore(r.inbox.Start() + int64(count))
	return count, nil
}

// acknowledging notes how far the output has been written.
type acknowledging struct {
	*delivery
	attachment *attachment
}

func (s acknowledging) Data(stream streamapi.Stream, offset int64, data []byte) error {
	defer s.take(stream, int64(len(data)))
	return s.delivery.Data(stream, offset, data)
}

func (s acknowledging) Gap(stream streamapi.Stream, offset, length int64) error {
	if skipped := s.take(stream, length); stream == streamapi.Stdout && offset+length == skipped {
		return nil
	}
	return s.delivery.Gap(stream, offset, length)
}

func (s acknowledging) take(stream streamapi.Stream, length int64) (skipped int64) {
	defer s.attachment.change()()
	s.attachment.taken.Advance(stream, length)
	return s.attachment.skipped
}
