package streamapi

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Query parameters of an attach request, beside a log's offsets and ParamStream.
const (
	// ParamCaller is text of the caller's choice, which is the same when it reconnects.
	ParamCaller = "caller"
	// ParamReconnects counts the connections that this caller has had.
	ParamReconnects = "reconnects"
	// ParamInput and ParamOutput are "true" to feed the command and to read it.
	ParamInput  = "input"
	ParamOutput = "output"
	// ParamCheck is "true" to ask only whether a run could be attached, in the workspace ParamWorkspace if any.
	ParamCheck     = "check"
	ParamWorkspace = "workspace"
)

const (
	// MaxUnackedBytes is the most of one stream that is sent ahead of its FrameAck.
	MaxUnackedBytes = 6 << 20
	// MaxReadAfterEnd is how long a pod stays for the readers of a command that has ended.
	MaxReadAfterEnd = time.Hour
	maxCallerBytes  = 64
)

// AttachRequest says who attaches, and to what.
type AttachRequest struct {
	LogRequest
	Caller        string
	Reconnects    int64
	Input, Output bool
}

// ParseAttachRequest reads the query of an attach request.
func ParseAttachRequest(query url.Values) (AttachRequest, error) {
	request := AttachRequest{Caller: query.Get(ParamCaller)}
	var logErr, reconnectsErr, inputErr, outputErr, callerErr error
	request.LogRequest, logErr = ParseLogRequest(query)
	request.Reconnects, reconnectsErr = parseOffset(query, ParamReconnects)
	request.Input, inputErr = ParseSwitch(query, ParamInput)
	request.Output, outputErr = ParseSwitch(query, ParamOutput)
	if request.Caller == "" || len(request.Caller) > maxCallerBytes {
		callerErr = fmt.Errorf("%s must be a random text of 1 to %d bytes", ParamCaller, maxCallerBytes)
	}
	return request, errors.Join(logErr, reconnectsErr, inputErr, outputErr, callerErr)
}

// Query is the inverse of ParseAttachRequest.
func (r *AttachRequest) Query() url.Values {
	query := r.LogRequest.Query()
	query.Set(ParamCaller, r.Caller)
	query.Set(ParamReconnects, strconv.FormatInt(r.Reconnects, 10))
	query.Set(ParamInput, strconv.FormatBool(r.Input))
	query.Set(ParamOutput, strconv.FormatBool(r.Output))
	return query
}

// Streams returns the output streams that are asked for.
func (r *AttachRequest) Streams() []Stream {
	if !r.Output {
		return nil
	}
	return r.LogRequest.Streams()
}

// TerminalSize is in characters.
type TerminalSize struct{ Columns, Rows uint16 }

// IsValid is false for the size of no terminal.
func (s TerminalSize) IsValid() bool { return s.Columns > 0 && s.Rows > 0 }

func (s TerminalSize) String() string { return fmt.Sprintf("%dx%d", s.Columns, s.Rows) }

// ParseTerminalSize is the inverse of String.
func ParseTerminalSize(text string) (TerminalSize, error) {
	across, down, _ := strings.Cut(text, "x")
	columns, columnsErr := strconv.ParseUint(across, 10, 16)
	rows, rowsErr := strconv.ParseUint(down, 10, 16)
	if size := (TerminalSize{uint16(columns), uint16(rows)}); columnsErr == nil && rowsErr == nil && size.IsValid() {
		return size, nil
	}
	return TerminalSize{}, fmt.Errorf("%.40q is not a terminal's size, such as 80x24", text)
}

// Frame returns the FrameResize to this size.
func (s TerminalSize) Frame() Frame {
	return Frame{Kind: FrameResize, Length: int64(s.Columns)<<16 | int64(s.Rows)}
}

// Size is that of a FrameResize.
func (f Frame) Size() TerminalSize {
	return TerminalSize{Columns: uint16(f.Length >> 16), Rows: uint16(f.Length)}
}
