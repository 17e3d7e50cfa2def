package streamapi

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
)

// Stream is a command's file descriptor.
type Stream uint8

// The streams. A forwarded connection has only one in each direction, and uses Stdin both ways.
const (
	Stdin  Stream = 0
	Stdout Stream = 1
	Stderr Stream = 2
)

// Outputs are the streams of a log.
var Outputs = []Stream{Stdout, Stderr}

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
	// FrameEnd says that the sender's data is whole: the command has ended, or its input has.
	FrameEnd
	// FrameCaughtUp closes the log of a command that is still running, when not following.
	FrameCaughtUp
	// FrameHeartbeat keeps proxies from closing a quiet log.
	FrameHeartbeat
	// FrameMasked says that Length values have been masked in the stream so far.
	FrameMasked
	// FrameAck says that the stream has arrived up to the offset Length.
	FrameAck
	// FrameRoom lets the caller send input up to the offset Length.
	FrameRoom
	// FrameResize has a TerminalSize as its Length.
	FrameResize
	// FrameOpen asks for a connection to the port Length, and is the answer once there is one.
	FrameOpen
	// FrameFailure is followed by Length bytes of text that say why the sender gives up.
	FrameFailure
)

// FrameHeaderBytes is the size of an encoded Frame: kind, stream, and a big-endian 64-bit length.
const FrameHeaderBytes = 10

// Frame is the header of one piece of a log, an attachment or a forwarded connection.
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
		return Frame{}, fmt.Errorf("malformed frame of %d bytes", length)
	}
	return Frame{Kind: FrameKind(header[0]), Stream: Stream(header[1]), Length: int64(length)}, nil
}
