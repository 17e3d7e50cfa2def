package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// The smallest work there is.
var echo = []string{"echo", "ok"}

const echoed = "ok\n"

// seq returns a command that counts to last, and its output.
func seq(last int) (argv []string, output string) {
	var lines strings.Builder
	for i := range last {
		lines.WriteString(strconv.Itoa(i+1) + "\n")
	}
	return []string{"seq", strconv.Itoa(last)}, lines.String()
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func textOf(output *v1alpha1.Output) string {
	if output == nil {
		return ""
	}
	return output.Text
}

func expectText(got, want string) error {
	if got != want {
		return fmt.Errorf("got %d bytes, %.80q, instead of %d, %.80q", len(got), got, len(want), want)
	}
	return nil
}

func expectVerdict(run *v1alpha1.CommandRun, want string) error {
	if verdict := run.Verdict(); verdict.Reason != want {
		return fmt.Errorf("%s ended as %s instead of %s: %s %.200s", run.Name, verdict.Reason, want, verdict.Message, textOf(run.Status.Stderr))
	}
	return nil
}

func expectResult(run *v1alpha1.CommandRun, verdict, stdout string) error {
	return errors.Join(expectVerdict(run, verdict), expectText(textOf(run.Status.Stdout), stdout))
}

// repeated is a stream too long to hold: a text, several times over. As a writer it fails on any
// other bytes.
type repeated struct {
	text    string
	times   int
	written int64
}

func (r *repeated) length() int64 { return int64(len(r.text)) * int64(r.times) }

func (r *repeated) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		want := r.text[r.written%int64(len(r.text)):]
		n := min(len(rest), len(want))
		if string(rest[:n]) != want[:n] {
			return len(data) - len(rest), fmt.Errorf("wrong bytes after offset %d", r.written)
		}
		rest, r.written = rest[n:], r.written+int64(n)
	}
	return len(data), nil
}

func (r *repeated) expectAllWritten() error {
	if r.written != r.length() {
		return fmt.Errorf("got %d bytes instead of %d", r.written, r.length())
	}
	return nil
}

// expectKept checks the count, and that the head and the tail are the stream's own.
func (r *repeated) expectKept(output *v1alpha1.Output) error {
	if output == nil || output.TotalBytes != r.length() {
		return fmt.Errorf("the status does not count %d bytes: %.80v", r.length(), output)
	}
	head, tail := int(output.OmittedAt), int(output.TotalBytes-output.OmittedBytes-output.OmittedAt)
	if min(head, tail) <= 0 || max(head, tail) > len(r.text) ||
		!strings.HasPrefix(output.Text, r.text[:head]) || !strings.HasSuffix(output.Text, r.text[len(r.text)-tail:]) {
		return fmt.Errorf("the kept %d and %d bytes are not the stream's head and tail", head, tail)
	}
	return nil
}
