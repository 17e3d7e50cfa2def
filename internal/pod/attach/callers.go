package attach

import (
	"errors"
	"time"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// awaitedCaller stands for the reader that a run has announced, until one comes.
	awaitedCaller = ""
	maxCallers    = 8
)

var (
	errClosed     = errors.New("the command has ended, and only its log is left")
	errCrowded    = errors.New("the run has as many callers attached as it may")
	errNoInput    = errors.New("the run takes no input: it has no spec.input")
	errInputTaken = errors.New("the run's input comes from another caller")
	errReplaced   = errors.New("another caller has attached to the terminal")
)

// caller lasts through its connections.
type caller struct {
	// AttachRequest is that of its latest connection, but with the offsets that it has acknowledged.
	streamapi.AttachRequest
	// conn is nil between connections, while expiry runs.
	conn   *socket.Conn
	expiry *time.Timer
	hungUp bool
	// dismissal is why it was removed, if it is to be told.
	dismissal string
}

func (h *Hub) vet(request *streamapi.AttachRequest) error {
	writer := h.input.writer
	takesOver := request.Input && writer != "" && writer != request.Caller
	switch {
	case h.closed:
		return errClosed
	case request.Input && h.order.GetInput() == agentapi.Start_STORED:
		return errNoInput
	case takesOver && h.isTerminal() && request.Reconnects > 0:
		return errReplaced
	// Two writers' bytes, joined, would pass for one whole input.
	case takesOver && !h.isTerminal() && (h.input.window.End() > 0 || h.input.ended || h.isConnected(writer)):
		return errInputTaken
	case h.callers[request.Caller] == nil && len(h.callers) >= maxCallers:
		return errCrowded
	}
	return nil
}

func (h *Hub) isConnected(id string) bool { return h.callers[id] != nil && h.callers[id].conn != nil }

// join gives a vetted caller its connection, in place of any that it had.
func (h *Hub) join(request streamapi.AttachRequest, conn *socket.Conn) *caller {
	joined := h.callers[request.Caller]
	if joined == nil {
		joined = &caller{AttachRequest: request}
		h.callers[request.Caller] = joined
	}
	// What it has received but not yet taken stays unacknowledged, or each reconnect would let more in.
	request.StdoutOffset, request.StderrOffset = joined.StdoutOffset, joined.StderrOffset
	if joined.conn != nil {
		joined.conn.Close()
	}
	joined.stopExpiry()
	joined.AttachRequest, joined.conn, joined.hungUp = request, conn, false
	if request.Input && h.input.writer != request.Caller {
		if previous := h.callers[h.input.writer]; previous != nil && h.input.writer != "" {
			h.remove(previous, errReplaced.Error())
		}
		h.input.writer, h.input.origin = request.Caller, h.input.window.End()
	}
	if awaited := h.callers[awaitedCaller]; awaited != nil && request.Output {
		h.remove(awaited, "")
	}
	return joined
}

// part notes the end of a connection.
func (h *Hub) part(gone *caller, conn *socket.Conn, onPurpose bool) {
	switch {
	case gone.conn != conn:
	case onPurpose || !gone.Output:
		h.remove(gone, "")
	case gone.hungUp:
		h.expire(gone, h.pod.Patience.HangUp)
	default:
		h.expire(gone, h.pod.Patience.Outage)
	}
}

// NoteHangUp says that a connection was closed from the caller's side, so that no manager's restart is the cause.
func (h *Hub) NoteHangUp(request streamapi.AttachRequest) {
	defer h.change()()
	if gone := h.callers[request.Caller]; gone != nil && gone.Reconnects == request.Reconnects {
		if gone.hungUp = true; gone.conn == nil {
			h.expire(gone, h.pod.Patience.HangUp)
		} else {
			gone.conn.Close()
		}
	}
}

func (h *Hub) expire(gone *caller, patience time.Duration) {
	gone.stopExpiry()
	var expiry *time.Timer
	expiry = time.AfterFunc(patience, func() {
		defer h.change()()
		if gone.expiry == expiry {
			h.remove(gone, "")
		}
	})
	gone.conn, gone.expiry = nil, expiry
}

func (c *caller) stopExpiry() {
	if c.expiry != nil {
		c.expiry.Stop()
		c.expiry = nil
	}
}

func (h *Hub) remove(gone *caller, dismissal string) {
	gone.stopExpiry()
	gone.conn, gone.dismissal = nil, dismissal
	delete(h.callers, gone.Caller)
	h.Stdout.dropAcknowledged()
	h.Stderr.dropAcknowledged()
	h.closeIfUnused()
}
