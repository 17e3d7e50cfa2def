package agent

import (
	"context"
	"net/http"
	"time"

	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const logChunkBytes = 128 << 10

// cursor is a reader's place in one stream.
type cursor struct {
	stream streamapi.Stream
	source *spool.Spool
	offset int64
	// masked is the count that the reader was last told.
	masked int64
}

// logWriter sends one reader the frames of one log.
type logWriter struct {
	response    http.ResponseWriter
	cursors     []*cursor
	buffer      []byte
	tellsMasked bool
}

func (a *Agent) serveLog(response http.ResponseWriter, request *http.Request) {
	held := a.findShelved(request.PathValue("uid"))
	if held != nil {
		defer held.log.Close()
	} else if held = a.findRun(response, request); held == nil {
		return
	}
	wanted, err := streamapi.ParseLogRequest(request.URL.Query())
	if err != nil {
		http.Error(response, err.Error(), http.StatusBadRequest)
		return
	}
	response.Header().Set("Content-Type", streamapi.BinaryContentType)
	writer := &logWriter{response: response, tellsMasked: wanted.Masked, buffer: make([]byte, streamapi.FrameHeaderBytes+logChunkBytes)}
	sources := map[streamapi.Stream]*spool.Spool{streamapi.Stdout: held.log.Stdout, streamapi.Stderr: held.log.Stderr}
	for _, stream := range wanted.Streams() {
		writer.cursors = append(writer.cursors, &cursor{stream: stream, source: sources[stream], offset: wanted.Offset(stream)})
	}
	// After an error the log lacks its closing frame, which tells the reader that it was cut off.
	_ = writer.send(request.Context(), held, wanted.Follow)
}

func (w *logWriter) send(ctx context.Context, held *run, follow bool) error {
	for {
		// Both are looked at before reading, so that nothing written in between is missed.
		output, ended := held.nextOutput(), isClosed(held.ended)
		if err := w.catchUp(follow); err != nil {
			return err
		}
		switch {
		case ended:
			return w.frame(streamapi.Frame{Kind: streamapi.FrameEnd})
		case !follow:
			return w.frame(streamapi.Frame{Kind: streamapi.FrameCaughtUp})
		}
		if err := w.await(ctx, output, held.ended); err != nil {
			return err
		}
	}
}

func (w *logWriter) await(ctx context.Context, output, ended <-chan struct{}) error {
	if err := http.NewResponseController(w.response).Flush(); err != nil {
		return err
	}
	select {
	case <-output:
	case <-ended:
	case <-time.After(streamapi.HeartbeatInterval):
		return w.frame(streamapi.Frame{Kind: streamapi.FrameHeartbeat})
	case <-ctx.Done():
	}
	return ctx.Err()
}

// catchUp sends what each stream holds now. It does not chase a flood, which would starve the other.
func (w *logWriter) catchUp(follow bool) error {
	for _, at := range w.cursors {
		if follow {
			at.source.Follow()
		}
	}
	for _, at := range w.cursors {
		end := at.source.Len()
		if count := at.source.Masked.Load(); w.tellsMasked && count != at.masked {
			at.masked = count
			if err := w.frame(streamapi.Frame{Kind: streamapi.FrameMasked, Stream: at.stream, Length: count}); err != nil {
				return err
			}
		}
		for at.offset < end {
			if err := w.sendNext(at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *logWriter) sendNext(at *cursor) error {
	data, missing, err := at.source.ReadAt(w.buffer[streamapi.FrameHeaderBytes:], at.offset)
	if err != nil {
		return err
	}
	next := streamapi.Frame{Kind: streamapi.FrameData, Stream: at.stream, Length: int64(len(data))}
	if missing > 0 {
		next.Kind, next.Length = streamapi.FrameGap, missing
	}
	at.offset += next.Length
	header := next.Append(w.buffer[:0])
	_, err = w.response.Write(header[:len(header)+len(data)])
	return err
}

func (w *logWriter) frame(frame streamapi.Frame) error {
	_, err := w.response.Write(frame.Append(nil))
	return err
}
