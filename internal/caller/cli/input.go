package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
)

const (
	// stdinHintAfter is when a pipe that is still open looks like one that was inherited by accident.
	stdinHintAfter = 2 * time.Second
	// interruptDelay is how much later than a pipe's end the signal that caused it may be noticed.
	interruptDelay = 5 * time.Millisecond
)

// isPiped is false for a terminal and for the null device.
func isPiped(in io.Reader) bool {
	file, ok := in.(*os.File)
	if !ok {
		return in != nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
}

// pipedInput keeps the end of a pipe to itself if an interrupt has caused it. Ctrl-C ends the whole local
// pipeline, and the command must not take what had come by then for all.
type pipedInput struct {
	io.Reader
	interrupted context.Context
	// left is closed when the plugin has done with the run.
	left <-chan struct{}
}

func (p pipedInput) Read(buffer []byte) (int, error) {
	count, err := p.Reader.Read(buffer)
	if errors.Is(err, io.EOF) && backoff.Sleep(p.interrupted, interruptDelay) != nil {
		<-p.left
		return 0, context.Cause(p.interrupted)
	}
	return count, err
}

// readInput stops one byte past the limit, which is enough for the client to refuse it.
func readInput(from io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(from, v1alpha1.MaxInputBytes+1))
	return string(text), err
}

// readStdin can be interrupted, and says what it is waiting for.
func (e *environment) readStdin(ctx context.Context) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = readInput(e.In)
		done <- err
	}()
	for hint := time.After(stdinHintAfter); ; {
		select {
		case err := <-done:
			return text, err
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-hint:
			e.notify("waiting for the end of standard input; --stdin=false runs the command without it")
		}
	}
}

func (e *environment) readScript(ctx context.Context, path string) (script string, err error) {
	if path == "-" {
		script, err = e.readStdin(ctx)
	} else {
		script, err = readFile(path)
	}
	if err == nil && script == "" {
		err = fmt.Errorf("the script %q is empty", path)
	}
	return script, err
}

func readFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readInput(file)
}
