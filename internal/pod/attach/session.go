package attach

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// dismissalPatience is how long a caller gets to read why its connection is being closed.
const dismissalPatience = 5 * time.Second

// session is one connection of a caller.
type session struct {
	hub    *Hub
	caller *caller
	conn   *socket.Conn
	// sent has the offsets up to which output has been sent.
	sent streamapi.AttachRequest
	// These are as the caller was last told them.
	masked              map[streamapi.Stream]int64
	inputAck, inputRoom int64
	endSent             bool
	// ackIsWanted is set when the caller has asked how much of its input has arrived.
	ackIsWanted bool
	// turn makes the streams alternate, so that a flood of one does not starve the other.
	turn int
}

// ServeHTTP serves one connection.
func (h *Hub) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	wanted, err := streamapi.ParseAttachRequest(request.URL.Query())
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	done := h.change()
	err = h.vet(&wanted)
	if done(); err != nil {
		http.Error(response, err.Error(), statusOf(err))
		return
	}
	conn, err := socket.Accept(response, request)
	if err != nil {
		return
	}
	defer conn.Close()
	if s, first := h.open(wanted, conn); s != nil {
		go s.send(first)
		s.receive()
	}
}

func statusOf(refusal error) int {
	switch {
	case errors.Is(refusal, errClosed):
		return http.StatusGone
	case errors.Is(refusal, errCrowded):
		return http.StatusTooManyRequests
	}
	return http.StatusConflict
}

// open returns the session and its first messages; or nil if another caller came first, as the next attempt will hear.
func (h *Hub) open(wanted streamapi.AttachRequest, conn *socket.Conn) (_ *session, first []socket.Message) {
	defer h.change()()
	if h.vet(&wanted) != nil {
		return nil, nil
	}
	// A screen's past is not missing from it.
	isNew := h.callers[wanted.Caller] == nil && wanted.StdoutOffset == 0 && slices.Contains(wanted.Streams(), streamapi.Stdout)
	if h.isTerminal() && isNew && (h.Stdout.seen > 0 || !h.order.GetAwaitReader()) {
		wanted.StdoutOffset, first = h.Stdout.resume()
	}
	s := &session{hub: h, caller: h.join(wanted, conn), conn: conn, sent: wanted, masked: map[streamapi.Stream]int64{}}
	if wanted.Input {
		s.inputAck, s.inputRoom = h.input.window.End()-h.input.origin, h.input.limit()
		first = append(first, socket.Message{Kind: streamapi.FrameAck, Length: s.inputAck},
			socket.Message{Kind: streamapi.FrameRoom, Length: s.inputRoom})
	}
	return s, first
}

// receive never waits for the command, so that acknowledgements get through behind any input.
func (s *session) receive() {
	for {
		frame, data, err := s.conn.Receive()
		done := s.hub.change()
		if err == nil && s.caller.conn == s.conn {
			err = s.take(frame, data)
		}
		isLost := errors.Is(err, socket.ErrBroken)
		if err != nil {
			s.hub.part(s.caller, s.conn, !isLost)
		}
		if done(); err == nil {
			continue
		}
		if !isLost && !errors.Is(err, socket.ErrLeft) {
			s.dismiss(err.Error())
		}
		return
	}
}

func (s *session) dismiss(cause string) {
	time.AfterFunc(dismissalPatience, s.conn.Close)
	_ = s.conn.SendFailure(cause)
}

func (s *session) take(frame streamapi.Frame, data []byte) error {
	switch feeds := s.sent.Input && frame.Stream == streamapi.Stdin; {
	case frame.Kind == streamapi.FrameAck && slices.Contains(s.sent.Streams(), frame.Stream):
		offset, output := min(frame.Length, s.sent.Offset(frame.Stream)), s.hub.output(frame.Stream)
		s.caller.Advance(frame.Stream, max(0, offset-s.caller.Offset(frame.Stream)))
		output.seen = max(output.seen, min(offset, output.window.End()))
		output.dropAcknowledged()
	case frame.Kind == streamapi.FrameData && feeds:
		return s.hub.takeInput(data)
	case frame.Kind == streamapi.FrameEnd && feeds:
		return s.hub.endInput(frame.Length)
	case frame.Kind == streamapi.FrameAck && feeds:
		s.ackIsWanted = true
	case frame.Kind == streamapi.FrameResize && feeds:
		s.hub.takeSize(frame.Size())
	default:
		return fmt.Errorf("this attachment takes no frame of the kind %d for the stream %d", frame.Kind, frame.Stream)
	}
	return nil
}

// send leaves a failed connection to receive, which fails too.
func (s *session) send(first []socket.Message) {
	var err error
	for _, message := range first {
		err = errors.Join(err, s.conn.SendMessage(message))
	}
	for pacer := new(socket.Pacer); err == nil; {
		message, dismissal := s.await()
		if message.Kind == 0 {
			if dismissal != "" {
				s.dismiss(dismissal)
			}
			return
		}
		err = pacer.Send(s.conn, message)
	}
}

// await returns no message once the connection is no longer the caller's.
func (s *session) await() (next socket.Message, dismissal string) {
	s.hub.mutex.Lock()
	defer s.hub.mutex.Unlock()
	for ; s.caller.conn == s.conn; s.hub.changed.Wait() {
		if next.Frame = s.nextForInput(); next.Kind == 0 {
			next = s.nextForOutput()
		}
		if next.Kind != 0 {
			return next, ""
		}
	}
	return next, s.caller.dismissal
}

func (s *session) nextForInput() (none streamapi.Frame) {
	in := &s.hub.input
	switch arrived := in.window.End() - in.origin; {
	case !s.sent.Input:
	case in.limit()-s.inputRoom >= int64(in.allowance()/4):
		s.inputRoom = in.limit()
		return streamapi.Frame{Kind: streamapi.FrameRoom, Length: s.inputRoom}
	case arrived-s.inputAck >= int64(in.allowance()/4) || s.ackIsWanted:
		s.inputAck, s.ackIsWanted = arrived, false
		return streamapi.Frame{Kind: streamapi.FrameAck, Length: arrived}
	}
	return none
}

func (s *session) nextForOutput() (next socket.Message) {
	streams, caughtUp := s.sent.Streams(), true
	for range streams {
		s.turn++
		stream := streams[s.turn%len(streams)]
		output, offset := s.hub.output(stream), s.sent.Offset(stream)
		if count := output.maskedCount(); count != s.masked[stream] {
			s.masked[stream] = count
			return socket.Message{Kind: streamapi.FrameMasked, Stream: stream, Length: count}
		}
		waiting, room := output.window.End()-offset, streamapi.MaxUnackedBytes-(offset-s.caller.Offset(stream))
		if caughtUp = caughtUp && waiting <= 0; waiting <= 0 || room <= 0 {
			continue
		}
		next = output.read(offset, int(min(waiting, room, socket.MaxDataBytes)))
		s.sent.Advance(stream, next.Length)
		return next
	}
	if s.hub.ended && caughtUp && !s.endSent {
		next.Kind, s.endSent = streamapi.FrameEnd, true
	}
	return next
}
