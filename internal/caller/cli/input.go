package cli

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// stdinHintAfter is when a pipe that is still open looks like one that was inherited by accident.
const stdinHintAfter = 2 * time.Second

// isPiped is false for a terminal and for the null device.
func isPiped(in io.Reader) bool {
	file, ok := in.(*os.File)
	if !ok {
		return in != nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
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
