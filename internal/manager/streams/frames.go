package streams

import (
	"net/http"
	"sync"
	"time"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// frameWriter is a log's answer. It begins with the first frame, so an earlier error keeps its code.
type frameWriter struct {
	response http.ResponseWriter

	mutex     sync.Mutex
	heartbeat *time.Timer
	buffer    []byte
	begun     bool
	closed    bool
	err       error
}

func newFrameWriter(response http.ResponseWriter) *frameWriter {
	w := &frameWriter{response: response}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.heartbeat = time.AfterFunc(streamapi.HeartbeatInterval, func() {
		_ = w.write(streamapi.Frame{Kind: streamapi.FrameHeartbeat}, nil)
	})
	return w
}

func (w *frameWriter) Data(stream streamapi.Stream, _ int64, data []byte) error {
	return w.write(streamapi.Frame{Kind: streamapi.FrameData, Stream: stream, Length: int64(len(data))}, data)
}

func (w *frameWriter) Gap(stream streamapi.Stream, _, length int64) error {
	return w.write(streamapi.Frame{Kind: streamapi.FrameGap, Stream: stream, Length: length}, nil)
}

func (w *frameWriter) Masked(stream streamapi.Stream, count int64) error {
	return w.write(streamapi.Frame{Kind: streamapi.FrameMasked, Stream: stream, Length: count}, nil)
}

func (w *frameWriter) write(frame streamapi.Frame, data []byte) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.closed || w.err != nil {
		return w.err
	}
	if !w.begun {
		w.begun = true
		w.response.Header().Set("Content-Type", streamapi.BinaryContentType)
	}
	w.buffer = append(frame.Append(w.buffer[:0]), data...)
	if _, w.err = w.response.Write(w.buffer); w.err == nil { //nolint:gosec // It is served as bytes, not as a page.
		w.err = http.NewResponseController(w.response).Flush()
	}
	w.heartbeat.Reset(streamapi.HeartbeatInterval)
	return w.err
}

// close ends the heartbeat, and reports whether the answer has begun.
func (w *frameWriter) close() (begun bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.closed = true
	w.heartbeat.Stop()
	return w.begun
}
