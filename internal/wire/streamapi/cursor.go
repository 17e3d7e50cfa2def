package streamapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// LogRequest says which part of a log to read.
type LogRequest struct {
	StdoutOffset int64
	StderrOffset int64
	// Only is the one stream to read, or zero for both.
	Only   Stream
	Follow bool
	// Masked asks for FrameMasked.
	Masked bool
}

// ParseLogRequest reads the query of a log request.
func ParseLogRequest(query url.Values) (LogRequest, error) {
	var request LogRequest
	var stdoutErr, stderrErr, streamErr, followErr, maskedErr error
	request.StdoutOffset, stdoutErr = parseOffset(query, ParamStdoutOffset)
	request.StderrOffset, stderrErr = parseOffset(query, ParamStderrOffset)
	request.Only, streamErr = ParseStream(query.Get(ParamStream))
	request.Follow, followErr = ParseSwitch(query, ParamFollow)
	request.Masked, maskedErr = ParseSwitch(query, ParamMasked)
	return request, errors.Join(stdoutErr, stderrErr, streamErr, followErr, maskedErr)
}

// ParseSwitch reads a parameter that is false unless it is given.
func ParseSwitch(query url.Values, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(query.Get(name), "false"))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false, not %q", name, query.Get(name))
	}
	return on, nil
}

func parseOffset(query url.Values, name string) (int64, error) {
	if !query.Has(name) {
		return 0, nil
	}
	offset, err := strconv.ParseInt(query.Get(name), 10, 64)
	if err != nil || offset < 0 {
		return 0, fmt.Errorf("%s must be a number from 0 on, not %q", name, query.Get(name))
	}
	return offset, nil
}

// ParseStream returns the stream with that name, or zero for no name.
func ParseStream(name string) (Stream, error) {
	switch name {
	case "":
		return 0, nil
	case Stdout.String():
		return Stdout, nil
	case Stderr.String():
		return Stderr, nil
	}
	return 0, fmt.Errorf("%s must be stdout or stderr, not %q", ParamStream, name)
}

// Query is the inverse of ParseLogRequest.
func (r *LogRequest) Query() url.Values {
	query := url.Values{
		ParamStdoutOffset: {strconv.FormatInt(r.StdoutOffset, 10)},
		ParamStderrOffset: {strconv.FormatInt(r.StderrOffset, 10)},
		ParamFollow:       {strconv.FormatBool(r.Follow)},
		ParamMasked:       {strconv.FormatBool(r.Masked)},
	}
	if r.Only != 0 {
		query.Set(ParamStream, r.Only.String())
	}
	return query
}

// Streams returns the streams that are asked for.
func (r *LogRequest) Streams() []Stream {
	if r.Only != 0 {
		return []Stream{r.Only}
	}
	return Outputs
}

// Offset returns where to read stream from.
func (r *LogRequest) Offset(stream Stream) int64 { return *r.offsetOf(stream) }

// Advance moves the offset of stream on, and returns where it was.
func (r *LogRequest) Advance(stream Stream, length int64) (from int64) {
	from = r.Offset(stream)
	*r.offsetOf(stream) += length
	return from
}

func (r *LogRequest) offsetOf(stream Stream) *int64 {
	if stream == Stderr {
		return &r.StderrOffset
	}
	return &r.StdoutOffset
}

// Sink receives a log. Each call continues its stream, at offset.
type Sink interface {
	Data(stream Stream, offset int64, data []byte) error
	Gap(stream Stream, offset, length int64) error
	// Masked tells how many values have been masked in the whole stream so far.
	Masked(stream Stream, count int64) error
}

// ErrCutOff means that a log's source failed, and that another may continue from the cursor.
var ErrCutOff = errors.New("the log was cut off")

const (
	// HeartbeatInterval is the longest that a followed log stays silent.
	HeartbeatInterval = 10 * time.Second
	// StallTimeout is the silence after which a connection counts as dead.
	StallTimeout = 4 * HeartbeatInterval
	maxDataBytes = 128 << 10
)

// Cursor passes a log to a sink and keeps its request at the first byte not yet passed, so that one
// source can continue where another stopped.
type Cursor struct {
	LogRequest
	Sink   Sink
	buffer []byte
}

// Data passes on the next bytes of stream.
func (c *Cursor) Data(stream Stream, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return c.Sink.Data(stream, c.Advance(stream, int64(len(data))), data)
}

// Gap passes on that the next bytes of stream were not kept.
func (c *Cursor) Gap(stream Stream, length int64) error {
	if length <= 0 {
		return nil
	}
	return c.Sink.Gap(stream, c.Advance(stream, length), length)
}

// NoteMasked passes on how many values have been masked in stream, if the request asks for that.
func (c *Cursor) NoteMasked(stream Stream, count int64) error {
	if !c.Masked || count <= 0 {
		return nil
	}
	return c.Sink.Masked(stream, count)
}

// Consume passes on the frames of body, closes it, and returns FrameEnd or FrameCaughtUp. An error
// is the sink's unless it is ErrCutOff.
func (c *Cursor) Consume(body io.ReadCloser) (FrameKind, error) {
	defer func() { _ = body.Close() }()
	return c.Read(newStallReader(body))
}

// Read is Consume for a source that may stay silent for any time.
func (c *Cursor) Read(source io.Reader) (FrameKind, error) {
	for {
		frame, err := ReadFrame(source)
		if err != nil {
			return 0, fmt.Errorf("%w: %w", ErrCutOff, err)
		}
		if (frame.Kind == FrameData || frame.Kind == FrameGap || frame.Kind == FrameMasked) && !slices.Contains(c.Streams(), frame.Stream) {
			return 0, fmt.Errorf("the log holds a frame of the stream %d, which was not asked for", frame.Stream)
		}
		if frame.Length > math.MaxInt64-c.Offset(frame.Stream) {
			return 0, errors.New("the log is longer than any can be")
		}
		switch frame.Kind {
		case FrameEnd, FrameCaughtUp:
			// Reading the end of the body keeps the connection, and an abort out of proxies' logs.
			_, _ = source.Read(make([]byte, 1))
			return frame.Kind, nil
		case FrameData:
			err = c.CopyData(frame.Stream, frame.Length, source)
		case FrameGap:
			err = c.Gap(frame.Stream, frame.Length)
		case FrameMasked:
			err = c.NoteMasked(frame.Stream, frame.Length)
		case FrameHeartbeat:
		default:
			err = fmt.Errorf("the log holds a frame of the unknown kind %d", frame.Kind)
		}
		if err != nil {
			return 0, err
		}
	}
}

// CopyData passes on the next length bytes of stream from source.
func (c *Cursor) CopyData(stream Stream, length int64, source io.Reader) error {
	for left := length; left > 0; {
		size := min(left, maxDataBytes)
		if int64(len(c.buffer)) < size {
			c.buffer = make([]byte, min(2*size, maxDataBytes))
		}
		if _, err := io.ReadFull(source, c.buffer[:size]); err != nil {
			return fmt.Errorf("%w: %w", ErrCutOff, err)
		}
		if err := c.Data(stream, c.buffer[:size]); err != nil {
			return err
		}
		left -= size
	}
	return nil
}

// stallReader closes a body whose peer has vanished. Time spent in the sink does not count.
type stallReader struct {
	body  io.Reader
	timer *time.Timer
}

func newStallReader(body io.ReadCloser) stallReader {
	return stallReader{body: body, timer: time.AfterFunc(StallTimeout, func() { _ = body.Close() })}
}

func (r stallReader) Read(buffer []byte) (int, error) {
	r.timer.Reset(StallTimeout)
	defer r.timer.Stop()
	return r.body.Read(buffer)
}
