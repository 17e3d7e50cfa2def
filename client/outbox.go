package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// lastKeysPatience is how long what was typed before a detach may take to go out.
const lastKeysPatience = 500 * time.Millisecond

// read fills the outbox until input ends or fails, or the attachment is dropped.
func (a *attachment) read(input io.Reader) error {
	for buffer := make([]byte, socket.MaxDataBytes); ; {
		count, err := input.Read(buffer)
		done := a.change()
		a.outbox.Append(buffer[:count])
		a.inputEnded = errors.Is(err, io.EOF)
		done()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			end := time.Now().Add(lastKeysPatience)
			defer time.AfterFunc(lastKeysPatience, func() { a.change()() }).Stop()
			a.await(func() bool { return a.sent == a.outbox.End() || time.Now().After(end) })
			return err
		case !a.await(func() bool { return a.outbox.Len()+len(buffer) <= streamapi.MaxUnackedBytes }):
			return nil
		}
	}
}

func (a *attachment) followSize(ctx context.Context, resized <-chan TerminalSize) {
	for {
		select {
		case size, open := <-resized:
			if !open {
				return
			}
			done := a.change()
			a.size = size
			done()
		case <-ctx.Done():
			return
		}
	}
}
