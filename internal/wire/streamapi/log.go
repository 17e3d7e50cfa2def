// Package streamapi is the wire format of logs, process lists and files, from the agent through the
// aggregated API to the client. The agent links it, so it imports nothing from k8s.io.
package streamapi

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// Query parameters of a log request.
const (
	// ParamStdoutOffset and ParamStderrOffset are where to start reading; 0 by default.
	ParamStdoutOffset = "stdoutOffset"
	ParamStderrOffset = "stderrOffset"
	// ParamStream is "stdout" or "stderr" to read only that one.
	ParamStream = "stream"
	// ParamFollow is "true" to go on until the run ends.
	ParamFollow = "follow"
)

// Stream is a command's file descriptor.
type Stream uint8

// The two output streams.
const (
	Stdout Stream = 1
	Stderr Stream = 2
)

func (s Stream) String() string {
	if s == Stderr {
		return "stderr"
	}
	return "stdout"
}

// FrameKind says what a frame tells about its stream.
type FrameKind uint8

// The kinds of frame. A log that stops before FrameEnd or FrameCaughtUp was cut off.
const (
	// FrameData is followed by Length bytes of the stream.
	FrameData FrameKind = iota + 1
	// FrameGap stands for Length bytes that were not kept.
	FrameGap
	// FrameEnd closes the log of a command that has ended.
	FrameEnd
	// FrameCaughtUp closes the log of a command that is still running, when not following.
	FrameCaughtUp
	// FrameHeartbeat keeps proxies from closing a quiet log.
	FrameHeartbeat
)

// FrameHeaderBytes is the size of an encoded Frame: kind, stream, and a big-endian 64-bit length.
const FrameHeaderBytes = 10

// Frame is the header of one piece of a log.
type Frame struct {
	Kind   FrameKind
	Stream Stream
	Length int64
}

// Append appends the encoded header to buffer.
func (f Frame) Append(buffer []byte) []byte {
	return binary.BigEndian.AppendUint64(append(buffer, byte(f.Kind), byte(f.Stream)), uint64(f.Length))
}

// ReadFrame reads one header. The caller reads the bytes of a FrameData.
func ReadFrame(reader io.Reader) (Frame, error) {
	var header [FrameHeaderBytes]byte
	if _, err := io.ReadFull(reader, header[:]); err != nil {
		return Frame{}, err
	}
	length := binary.BigEndian.Uint64(header[2:])
	if length > math.MaxInt64 {
		return Frame{}, fmt.Errorf("malformed log frame of %d bytes", length)
	}
	return Frame{Kind: FrameKind(header[0]), Stream: Stream(header[1]), Length: int64(length)}, nil
}
