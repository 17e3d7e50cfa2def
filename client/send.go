package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// sender is the caller of every SendInput, so that each goes on where the last has stopped.
const sender = "send-input"

// SendInput adds data to the input of a running command that has input: Stream, and with end closes that input.
// It returns once the agent has all of data. Any client may make the next call, but only one at a time, and
// not beside WithInput. It never sends twice, so after an error a part may have arrived.
func (c *Client) SendInput(ctx context.Context, run *v1alpha1.CommandRun, data []byte, end bool) error {
	request := streamapi.AttachRequest{Caller: sender, Input: true}
	to := target{resource: runsResource, name: run.Name, subresource: "attach", query: request.Query()}
	to.query.Set(streamapi.ParamUID, string(run.UID))
	conn, err := retry(ctx, c, requestPatience, func() (*socket.Conn, error) { return c.dial(ctx, to) })
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	piece := inputPiece{conn: conn, rest: data}
	if err := piece.send(end); err != nil {
		return fmt.Errorf("run %s has been sent %d of %d bytes: %w", run.Name, len(data)-len(piece.rest), len(data), cmp.Or(context.Cause(ctx), err))
	}
	conn.Leave()
	return nil
}

type inputPiece struct {
	conn *socket.Conn
	rest []byte
}

func (p *inputPiece) send(end bool) error {
	first, _, err := p.conn.Receive()
	if err != nil {
		return err
	}
	offset, err := p.sendData(first.Length)
	if err == nil && end {
		err = p.conn.Send(streamapi.Frame{Kind: streamapi.FrameEnd, Length: offset})
	}
	if err != nil {
		return err
	}
	// If this fails, the agent's reason is still to be read.
	_ = p.conn.Send(streamapi.Frame{Kind: streamapi.FrameAck})
	for {
		if frame, _, err := p.conn.Receive(); err != nil || (frame.Kind == streamapi.FrameAck && frame.Length >= offset) {
			return err
		}
	}
}

// sendData returns the offset of the input's end.
func (p *inputPiece) sendData(offset int64) (int64, error) {
	for room := offset; len(p.rest) > 0; {
		if count := min(int64(len(p.rest)), room-offset, socket.MaxDataBytes); count > 0 {
			if err := p.conn.SendData(streamapi.Stdin, p.rest[:count]); err != nil {
				return offset, err
			}
			offset, p.rest = offset+count, p.rest[count:]
			continue
		}
		switch frame, _, err := p.conn.Receive(); {
		case err != nil:
			return offset, err
		case frame.Kind == streamapi.FrameEnd:
			return offset, errors.New("the command has ended")
		case frame.Kind == streamapi.FrameRoom:
			room = frame.Length
		}
	}
	return offset, nil
}
