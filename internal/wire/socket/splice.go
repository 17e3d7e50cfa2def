package socket

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// smallRead is all that a quiet connection holds. One that fills it gets largeRead.
const smallRead, largeRead = 8 << 10, 64 << 10

var errRefusesMore = errors.New("the connection takes no more")

// HalfCloser is a connection whose two directions end separately.
type HalfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// Splice joins a forwarded connection to its local end until both directions have ended. The Conn can then
// carry another. After a failure it closes the Conn, and the caller must reset local.
func (c *Conn) Splice(local HalfCloser) error {
	sent, received := inBackground(func() error { return c.sendFrom(local) }), inBackground(func() error { return c.receiveInto(local) })
	for sent != nil || received != nil {
		var err error
		select {
		case err = <-sent:
			sent = nil
		case err = <-received:
			// A server that refuses an upload has still answered it.
			if received = nil; errors.Is(err, errRefusesMore) && sent != nil {
				select {
				case sendErr := <-sent:
					err = errors.Join(err, sendErr)
				case <-time.After(leavePatience):
				}
			}
		case <-c.closed:
			err = ErrBroken
		}
		if err != nil {
			c.Close()
			return err
		}
	}
	return nil
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func (c *Conn) sendFrom(local io.Reader) error {
	for buffer := make([]byte, smallRead); ; {
		count, err := local.Read(buffer)
		if count > 0 {
			if err := c.SendData(streamapi.Stdin, buffer[:count]); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return c.Send(streamapi.Frame{Kind: streamapi.FrameEnd})
		case err != nil:
			return err
		case count == smallRead && len(buffer) == smallRead:
			buffer = make([]byte, largeRead)
		}
	}
}

func (c *Conn) receiveInto(local HalfCloser) error {
	for {
		switch frame, data, err := c.Receive(); {
		case err != nil:
			return err
		case frame.Kind == streamapi.FrameEnd:
			_ = local.CloseWrite() // It fails only once local has been reset, which its reader sees.
			return nil
		case frame.Kind != streamapi.FrameData:
			return fmt.Errorf("a forwarded connection has no frame of the kind %d", frame.Kind)
		default:
			if _, err := local.Write(data); err != nil {
				return fmt.Errorf("%w: %w", errRefusesMore, err)
			}
		}
	}
}
