// Package socket carries frames both ways between a caller and an agent, one in each WebSocket message. The
// API server and the manager pass the connection on without looking into it.
package socket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// Protocol is the WebSocket subprotocol.
	Protocol = "v1." + streamapi.Group
	// MaxDataBytes is the most that follows one frame's header.
	MaxDataBytes = 256 << 10
	// leavePatience is how long the other side gets to confirm a close.
	leavePatience = time.Second
)

var (
	// ErrLeft means that the other side has closed the connection on purpose.
	ErrLeft = errors.New("the other side has left")
	// ErrBroken means that the connection was lost, and that another may go on.
	ErrBroken = errors.New("the connection was lost")
)

// Buffers are borrowed for one message, so that a quiet connection costs little.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func borrow() *bytes.Buffer {
	buffer := buffers.Get().(*bytes.Buffer) //nolint:forcetypeassert // The pool holds nothing else.
	buffer.Reset()
	return buffer
}

// Conn sends heartbeats by itself. Any goroutine may send on it, but only one may receive.
type Conn struct {
	ws *websocket.Conn
	// batch is nil for the agent, whose messages the library does not cut into pieces.
	batch     *batch
	received  *bytes.Buffer
	stall     *time.Timer
	sending   sync.Mutex
	heartbeat *time.Timer
	closing   sync.Once
	closed    chan struct{}
}

func newConn(ws *websocket.Conn, batch *batch) *Conn {
	ws.SetReadLimit(streamapi.FrameHeaderBytes + MaxDataBytes)
	c := &Conn{ws: ws, batch: batch, closed: make(chan struct{})}
	c.stall = time.AfterFunc(streamapi.StallTimeout, c.Close)
	c.stall.Stop()
	c.sending.Lock()
	defer c.sending.Unlock()
	c.heartbeat = time.AfterFunc(streamapi.HeartbeatInterval, func() {
		if c.Send(streamapi.Frame{Kind: streamapi.FrameHeartbeat}) != nil {
			c.Close()
		}
	})
	return c
}

// Message is a frame with the bytes that follow it.
type Message struct {
	streamapi.Frame
	// buffer, if set, has room for the header and then the bytes.
	buffer *bytes.Buffer
}

// NewData returns a frame of up to size bytes of a stream, at most MaxDataBytes. fill writes them, and says how many.
func NewData(stream streamapi.Stream, size int, fill func(data []byte) int) Message {
	buffer := borrow()
	buffer.Grow(streamapi.FrameHeaderBytes + size)
	count := fill(buffer.AvailableBuffer()[streamapi.FrameHeaderBytes : streamapi.FrameHeaderBytes+size])
	return Message{streamapi.Frame{Kind: streamapi.FrameData, Stream: stream, Length: int64(count)}, buffer}
}

// DataOf is NewData with a copy of data.
func DataOf(stream streamapi.Stream, data []byte) Message {
	return NewData(stream, len(data), func(to []byte) int { return copy(to, data) })
}

// Send sends a frame that has no bytes after it.
func (c *Conn) Send(frame streamapi.Frame) error { return c.SendMessage(Message{Frame: frame}) }

// SendData sends up to MaxDataBytes of a stream.
func (c *Conn) SendData(stream streamapi.Stream, data []byte) error {
	return c.SendMessage(DataOf(stream, data))
}

// SendFailure says why the sender gives up. The other side receives it as a *FailureError.
func (c *Conn) SendFailure(cause string) error {
	message := DataOf(0, []byte(cause))
	message.Kind = streamapi.FrameFailure
	return c.SendMessage(message)
}

// SendMessage uses the message up.
func (c *Conn) SendMessage(message Message) error {
	var encoded []byte
	if message.buffer == nil {
		encoded = message.Append(nil)
	} else {
		defer buffers.Put(message.buffer)
		encoded = message.Append(message.buffer.AvailableBuffer())[:streamapi.FrameHeaderBytes+message.Length]
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if err := c.batch.around(func() error { return c.ws.Write(context.Background(), websocket.MessageBinary, encoded) }); err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	c.heartbeat.Reset(streamapi.HeartbeatInterval)
	return nil
}

// FailureError is the other side's reason for giving up.
type FailureError struct{ Cause string }

func (f *FailureError) Error() string { return f.Cause }

// Receive returns the next frame that is no heartbeat. Its bytes are valid until the next call.
func (c *Conn) Receive() (streamapi.Frame, []byte, error) {
	for {
		switch err := c.readMessage(); {
		case websocket.CloseStatus(err) == websocket.StatusNormalClosure:
			return streamapi.Frame{}, nil, ErrLeft
		case err != nil:
			return streamapi.Frame{}, nil, fmt.Errorf("%w: %w", ErrBroken, err)
		}
		frame, err := streamapi.ReadFrame(c.received)
		data, promised := c.received.Bytes(), int64(0)
		if frame.Kind == streamapi.FrameData || frame.Kind == streamapi.FrameFailure {
			promised = frame.Length
		}
		switch {
		case err != nil || promised != int64(len(data)):
			return frame, nil, errors.New("a message must hold exactly one frame")
		case frame.Kind == streamapi.FrameFailure:
			return frame, nil, &FailureError{Cause: fmt.Sprintf("%.1000s", data)}
		case frame.Kind != streamapi.FrameHeartbeat:
			return frame, data, nil
		}
	}
}

// readMessage counts only its own time as silence: a receiver that is held up proves nothing about the peer.
func (c *Conn) readMessage() error {
	if c.received != nil {
		buffers.Put(c.received)
		c.received = nil
	}
	c.stall.Reset(streamapi.StallTimeout)
	defer c.stall.Stop()
	_, message, err := c.ws.Reader(context.Background())
	if err == nil {
		c.received = borrow()
		_, err = io.Copy(c.received, message)
	}
	return err
}

// Leave closes the connection on purpose.
func (c *Conn) Leave() {
	confirmed := make(chan struct{})
	go func() {
		defer close(confirmed)
		_ = c.ws.Close(websocket.StatusNormalClosure, "")
	}()
	select {
	case <-confirmed:
	case <-time.After(leavePatience):
	}
}

// Close breaks the connection, and does not wait for that. The heartbeat ends with its next attempt.
func (c *Conn) Close() {
	c.closing.Do(func() {
		close(c.closed)
		go func() { _ = c.ws.CloseNow() }()
	})
}
