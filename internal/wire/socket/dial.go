package socket

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/coder/websocket"
)

// Dial opens a connection with one request, which it gives to send. It returns send's error as it is.
func Dial(ctx context.Context, address string, send func(*http.Request) (*http.Response, error)) (*Conn, error) {
	handshake := &handshake{send: send}
	//nolint:bodyclose // The body is the connection.
	ws, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: &http.Client{Transport: handshake}, Subprotocols: []string{Protocol}})
	if err != nil {
		return nil, cmp.Or(handshake.err, err)
	}
	return newConn(ws, handshake.batch), nil
}

type handshake struct {
	send  func(*http.Request) (*http.Response, error)
	batch *batch
	err   error
}

func (h *handshake) RoundTrip(request *http.Request) (response *http.Response, _ error) {
	if response, h.err = h.send(request); h.err != nil {
		return nil, h.err
	}
	if conn, upgraded := response.Body.(io.ReadWriteCloser); upgraded {
		h.batch = &batch{ReadWriteCloser: conn}
		response.Body = h.batch
	}
	return response, nil
}

// batch joins the writes of one message. The library masks a client's in pieces of 4 KiB, and each would
// cost a TLS record and a system call at every hop.
type batch struct {
	io.ReadWriteCloser
	mutex sync.Mutex
	held  *bytes.Buffer
}

func (b *batch) around(write func() error) error {
	if b == nil {
		return write()
	}
	held := borrow()
	defer buffers.Put(held)
	b.mutex.Lock()
	b.held = held
	b.mutex.Unlock()
	err := write()
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.held = nil
	_, flushErr := held.WriteTo(b.ReadWriteCloser)
	return cmp.Or(err, flushErr)
}

func (b *batch) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.held != nil {
		return b.held.Write(data)
	}
	return b.ReadWriteCloser.Write(data)
}
