package mcp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A request is in memory about ten times over while it is served. So the large ones take turns.
	smallRequestBytes, largeRequestsBytes = 256 << 10, 2 * maxRequestBytes
	// bodyPatience keeps a slow sender from holding a turn.
	bodyPatience = 30 * time.Second
)

// withBody reads each request whole, in bounded memory. Small ones never wait for large ones.
func withBody(next func(http.ResponseWriter, *http.Request, []byte)) http.Handler {
	room := semaphore.NewWeighted(largeRequestsBytes)
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		body, err := readUpTo(response, request, nil, smallRequestBytes+1)
		if size := request.ContentLength; err == nil && len(body) > smallRequestBytes && size <= maxRequestBytes {
			if size < 0 {
				size = maxRequestBytes
			}
			if room.Acquire(request.Context(), size) != nil {
				return
			}
			defer room.Release(size)
			body, err = readUpTo(response, request, body, maxRequestBytes+1)
		}
		switch {
		case err != nil:
			http.Error(response, "the request broke off: "+err.Error(), http.StatusBadRequest)
		case len(body) > maxRequestBytes || request.ContentLength > maxRequestBytes:
			http.Error(response, fmt.Sprintf("a request may hold %d MiB: write a larger file in parts, with append", maxRequestBytes>>20), http.StatusRequestEntityTooLarge)
		default:
			request.Body = io.NopCloser(bytes.NewReader(body))
			next(response, request, body)
		}
	})
}

func readUpTo(response http.ResponseWriter, request *http.Request, start []byte, size int64) ([]byte, error) {
	control, body := http.NewResponseController(response), bytes.NewBuffer(start)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	_, err := body.ReadFrom(io.LimitReader(request.Body, size-int64(len(start))))
	return body.Bytes(), err
}
