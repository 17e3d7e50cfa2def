package streams

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/commandrun/commandrun/internal/wire/bulk"
	"github.com/commandrun/commandrun/internal/wire/socket"
)

// closePatience is how long one side gets to end by itself, with its last words, once the other has.
const closePatience = time.Second

// handshakeOf returns the headers of a WebSocket's handshake, and none of the caller's identity.
func handshakeOf(request *http.Request) (http.Header, error) {
	if !strings.EqualFold(request.Header.Get("Upgrade"), "websocket") {
		return nil, errors.New("this is served only as a WebSocket, with the subprotocol " + socket.Protocol)
	}
	return upgradeHeader(request.Header, "Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Protocol"), nil
}

func upgradeHeader(from http.Header, names ...string) http.Header {
	header := only(from, names...)
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", "websocket")
	return header
}

// relay joins a caller to the agent that has accepted its WebSocket, until either or the manager ends. It reports whether
// the caller's side hung up on an agent that did not expect that.
func (b backend) relay(response http.ResponseWriter, accepted *http.Response) (hungUp bool) {
	defer func() { _ = accepted.Body.Close() }()
	agent, upgraded := accepted.Body.(io.ReadWriter)
	if !upgraded {
		writeFailure(response, errors.New("the agent has not opened a WebSocket"))
		return false
	}
	maps.Copy(response.Header(), upgradeHeader(accepted.Header, "Sec-WebSocket-Accept", "Sec-WebSocket-Protocol"))
	response.WriteHeader(http.StatusSwitchingProtocols)
	caller, buffered, err := http.NewResponseController(response).Hijack()
	if err != nil {
		return false
	}
	defer func() { _ = caller.Close() }()
	// Each says whether it was the caller's side that ended it.
	up, down := make(chan bool, 1), make(chan bool, 1)
	go func() { up <- pass(agent, buffered) }()
	go func() { down <- !pass(caller, agent) }()
	select {
	case hungUp = <-down:
		return hungUp
	case hungUp = <-up:
	case <-b.serving.Done():
		return false
	}
	select {
	case stillSending := <-down:
		return hungUp && stillSending
	case <-time.After(closePatience):
		return hungUp
	}
}

// pass copies until a side fails, and reports whether that was the source.
func pass(to io.Writer, from io.Reader) (sourceEnded bool) {
	for buffer := make([]byte, bulk.RecordBytes); ; {
		count, readErr := from.Read(buffer)
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return err == nil
		}
	}
}
