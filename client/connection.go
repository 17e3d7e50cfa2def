package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// Each acknowledgement wakes every hop. So it waits for eagerAckBytes, or else for ackDelay; or for
	// slowAckDelay below slowAckBytes, so that an echo costs no second message.
	eagerAckBytes, slowAckBytes = 512 << 10, 32 << 10
	ackDelay, slowAckDelay      = 2 * time.Millisecond, 100 * time.Millisecond
	// partingPatience is how long the last frames may take to go out.
	partingPatience = time.Second
)

// connection is one of an attachment's, whose mutex guards it too.
type connection struct {
	*attachment
	conn *socket.Conn
	// acked and toldSize are what this connection has told the agent.
	acked    streamapi.LogRequest
	toldSize TerminalSize
	// ackTimers has those that are running, by their delay.
	ackTimers map[time.Duration]bool
	ackIsDue  bool
	// placed is set once the agent has said where the input goes on, and room is how far it may.
	placed, endSent bool
	room            int64
	leaving, broken bool
}

// serve returns nil once the last output has arrived. It leaves on purpose then, and at the end of ctx.
func (c *connection) serve(ctx context.Context) error {
	defer c.conn.Close()
	leave := func() {
		time.AfterFunc(partingPatience, c.conn.Close)
		defer c.change()()
		c.leaving, c.ackIsDue = true, true
	}
	defer context.AfterFunc(ctx, leave)()
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(c.send)
	err := c.receive()
	if err == nil {
		leave()
		return nil
	}
	c.conn.Close()
	defer c.change()()
	c.broken = true
	return err
}

func (c *connection) receive() error {
	for {
		frame, data, err := c.conn.Receive()
		if err != nil {
			return err
		}
		switch frame.Kind {
		case streamapi.FrameAck, streamapi.FrameRoom:
			if frame.Stream != streamapi.Stdin {
				c.skip(frame.Length)
			} else if err := c.noteInput(frame); err != nil {
				return err
			}
		case streamapi.FrameEnd:
			c.store(frame, nil)
			return nil
		default:
			c.store(frame, data)
		}
	}
}

// skip is for a terminal, whose past is not missing from it.
func (c *connection) skip(start int64) {
	done := c.change()
	c.skipped = start
	length := max(0, start-c.request.StdoutOffset)
	done()
	c.store(streamapi.Frame{Kind: streamapi.FrameGap, Stream: streamapi.Stdout, Length: length}, nil)
}

func (c *connection) noteInput(frame streamapi.Frame) error {
	defer c.change()()
	switch {
	case frame.Kind == streamapi.FrameRoom:
		c.room = frame.Length
	case frame.Length < c.outbox.Start() || frame.Length > c.outbox.End() || (c.placed && frame.Length > c.sent):
		return fmt.Errorf("the agent has the input up to byte %d, which is not where it stands", frame.Length)
	default:
		if c.outbox.DropBefore(frame.Length); !c.placed {
			c.placed, c.sent = true, frame.Length
		}
	}
	return nil
}

// send leaves a failed connection to receive, which fails too.
func (c *connection) send() {
	for pacer := new(socket.Pacer); ; {
		message, leaving := c.awaitMessage()
		if message.Kind == 0 && leaving {
			c.conn.Leave()
		}
		if message.Kind == 0 || pacer.Send(c.conn, message) != nil {
			return
		}
	}
}

func (c *connection) awaitMessage() (next socket.Message, leaving bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for ; !c.broken; c.changed.Wait() {
		if next.Frame = c.nextAck(); next.Kind == 0 && !c.leaving {
			next = c.nextInput()
		}
		if next.Kind != 0 || c.leaving {
			return next, c.leaving
		}
	}
	return next, false
}

func (c *connection) nextAck() (none streamapi.Frame) {
	for _, stream := range c.request.Streams() {
		switch unacked := c.taken.Offset(stream) - c.acked.Offset(stream); {
		case unacked >= eagerAckBytes || (unacked > 0 && c.ackIsDue):
			c.acked.Advance(stream, unacked)
			return streamapi.Frame{Kind: streamapi.FrameAck, Stream: stream, Length: c.acked.Offset(stream)}
		case unacked >= slowAckBytes:
			c.ackAfter(ackDelay)
		case unacked > 0:
			c.ackAfter(slowAckDelay)
		}
	}
	c.ackIsDue = false
	return none
}

func (c *connection) ackAfter(delay time.Duration) {
	if !c.ackTimers[delay] {
		c.ackTimers[delay] = true
		time.AfterFunc(delay, func() {
			defer c.change()()
			c.ackIsDue, c.ackTimers[delay] = true, false
		})
	}
}

func (c *connection) nextInput() (next socket.Message) {
	switch {
	case !c.placed:
	case c.size != c.toldSize:
		c.toldSize, next.Frame = c.size, c.size.Frame()
	case c.sent < min(c.outbox.End(), c.room):
		data := c.outbox.Peek(c.sent, int(min(socket.MaxDataBytes, c.room-c.sent)))
		if c.sent += int64(len(data)); c.sent == c.outbox.End() {
			c.changed.Broadcast()
		}
		return socket.DataOf(streamapi.Stdin, data)
	case c.inputEnded && c.sent == c.outbox.End() && !c.endSent:
		c.endSent, next.Frame = true, streamapi.Frame{Kind: streamapi.FrameEnd, Length: c.sent}
	}
	return next
}
