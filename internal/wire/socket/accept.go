package socket

import (
	"bufio"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/commandrun/commandrun/internal/wire/bulk"
)

// Accept answers the request itself when it fails.
func Accept(response http.ResponseWriter, request *http.Request) (*Conn, error) {
	ws, err := websocket.Accept(wholeRecords{response}, request, &websocket.AcceptOptions{Subprotocols: []string{Protocol}})
	if err != nil {
		return nil, err
	}
	return newConn(ws, nil), nil
}

// wholeRecords makes a large message begin with a full TLS record. A short one would be sent on its own.
type wholeRecords struct{ http.ResponseWriter }

func (w wholeRecords) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		buffered.Writer = bufio.NewWriterSize(conn, bulk.RecordBytes)
	}
	return conn, buffered, err
}
