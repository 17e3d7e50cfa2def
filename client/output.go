package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// LogOptions say which output to read and where it goes. Calls never overlap.
type LogOptions struct {
	// Stdout and Stderr receive the bytes as they were written, but for masking. A nil one is not read.
	Stdout, Stderr io.Writer
	// StdoutOffset and StderrOffset are where to start.
	StdoutOffset, StderrOffset int64
	// OnGap, if set, is called in the place of bytes that were not kept. An error ends the reading.
	OnGap func(Gap) error
	// OnMasked, if set, is told how many values of Secrets have been masked in "stdout" or "stderr" so far.
	OnMasked func(stream string, count int64)
	// Lossless makes a wait attach to the run: it then slows the command instead of missing output, and gets the
	// exact bytes if output.mask is false. Without the right to attach, it reads the log. Input implies it.
	Lossless bool
}

// Gap is a part of a stream that was not kept.
type Gap struct {
	// Stream is "stdout" or "stderr".
	Stream string
	Offset int64
	Length int64
}

// IncompleteOutputError says that all the output there is was delivered, but that it is not whole.
type IncompleteOutputError struct {
	// StdoutBytes and StderrBytes are known to be missing.
	StdoutBytes, StderrBytes int64
	// Uncertainty is set when more may be missing, and says why.
	Uncertainty string
	// Cause is why the log could not be read, if it could not.
	Cause   error
	isExact bool
	// archiving is why the archive lacks some.
	archiving string
}

func (e *IncompleteOutputError) Error() string {
	var facts []string
	if e.StdoutBytes > 0 {
		facts = append(facts, fmt.Sprintf("%d bytes of stdout are missing", e.StdoutBytes))
	}
	if e.StderrBytes > 0 {
		facts = append(facts, fmt.Sprintf("%d bytes of stderr are missing", e.StderrBytes))
	}
	switch {
	case e.Cause != nil:
		facts = append(facts, "only the status could be read: "+e.Cause.Error())
	case len(facts) > 0 && e.isExact:
		facts = append(facts, "while no reader is attached, the pod keeps the last 128 KiB of a terminal or of unmasked output")
	case len(facts) > 0:
		facts = append(facts, cmp.Or(e.archiving, "without an attached reader or an archive, a pod keeps the first 64 MiB of a stream: "+
			"a workspace while it has room, and any other until output.retainSeconds after the end"))
	}
	if e.Uncertainty != "" {
		facts = append(facts, e.Uncertainty)
	}
	return "the output is incomplete: " + strings.Join(facts, "; ")
}

func (e *IncompleteOutputError) Unwrap() error { return e.Cause }

// delivery writes a log where its options say, and counts what was missed.
type delivery struct {
	options LogOptions
	cursor  streamapi.Cursor
	missed  IncompleteOutputError
	// failed is the caller's own error, from a writer or OnGap.
	failed error
}

func newDelivery(options LogOptions, follow bool) (*delivery, error) {
	request := streamapi.LogRequest{StdoutOffset: options.StdoutOffset, StderrOffset: options.StderrOffset, Follow: follow, Masked: true}
	switch {
	case options.StdoutOffset < 0 || options.StderrOffset < 0:
		return nil, errors.New("a log's offset cannot be negative")
	case options.Stdout == nil && options.Stderr == nil:
		return nil, errors.New("a log needs a writer for stdout or stderr")
	case options.Stderr == nil:
		request.Only = streamapi.Stdout
	case options.Stdout == nil:
		request.Only = streamapi.Stderr
	}
	to := &delivery{options: options}
	to.cursor = streamapi.Cursor{LogRequest: request, Sink: to}
	return to, nil
}

func (d *delivery) Data(stream streamapi.Stream, _ int64, data []byte) error {
	writer := d.options.Stdout
	if stream == streamapi.Stderr {
		writer = d.options.Stderr
	}
	_, d.failed = writer.Write(data)
	return d.failed
}

func (d *delivery) Gap(stream streamapi.Stream, offset, length int64) error {
	if stream == streamapi.Stderr {
		d.missed.StderrBytes += length
	} else {
		d.missed.StdoutBytes += length
	}
	if d.options.OnGap != nil {
		d.failed = d.options.OnGap(Gap{Stream: stream.String(), Offset: offset, Length: length})
	}
	return d.failed
}

func (d *delivery) Masked(stream streamapi.Stream, count int64) error {
	if d.options.OnMasked != nil {
		d.options.OnMasked(stream.String(), count)
	}
	return nil
}

// verdict says whether the output was whole. logErr is why the log itself could not be read.
func (d *delivery) verdict(run *v1alpha1.CommandRun, logErr error) error {
	missed := d.missed
	if missed.StdoutBytes+missed.StderrBytes > 0 {
		missed.Cause = logErr
	}
	if archived := meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived); archived != nil {
		missed.archiving = cmp.Or(archived.Message, "the archive takes archive.maxBytes of a stream")
	}
	missed.Uncertainty = statuslog.Uncertainty(run)
	if missed.StdoutBytes+missed.StderrBytes == 0 && missed.Uncertainty == "" {
		return nil
	}
	return &missed
}
