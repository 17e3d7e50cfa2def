package cli

import (
	"errors"
	"io"
	"os"
	"sync"

	keys "github.com/moby/term"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/screen"
)

var errDetached = errors.New("detached")

// detachKeys is a flag.
type detachKeys struct {
	text  string
	bytes []byte
}

func (d *detachKeys) addFlag(command *cobra.Command) {
	_ = d.Set("ctrl-p,ctrl-q") // That is valid.
	command.Flags().Var(d, "detach-keys", "The keys that leave a terminal and let its command run on; empty for none")
}

func (d *detachKeys) Set(text string) (err error) {
	if d.text, d.bytes = text, nil; text != "" {
		d.bytes, err = keys.ToBytes(text)
	}
	return err
}

func (d *detachKeys) String() string { return d.text }
func (*detachKeys) Type() string     { return "keys" }

// localTerminal is the plugin's end of a run's terminal. Its own input and output may be anything.
type localTerminal struct {
	// keyboard and window are nil unless they are terminals.
	keyboard, window *os.File
	detachKeys       []byte
	// detachesAtEnd keeps the end of a pipe from ending someone's shell.
	detachesAtEnd bool
	stopResizing  func()
	// modes are those that the command has switched the screen into.
	modes screen.Modes

	mutex  sync.Mutex
	cooked *term.State
}

// ifTerminal returns file if it is a terminal, and otherwise nil.
func ifTerminal(file *os.File) *os.File {
	if term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

func newLocalTerminal(streams genericiooptions.IOStreams, detach detachKeys) *localTerminal {
	in, _ := streams.In.(*os.File)
	out, _ := streams.Out.(*os.File)
	return &localTerminal{keyboard: ifTerminal(in), window: ifTerminal(out), detachKeys: detach.bytes, stopResizing: func() {}}
}

// connect leaves the terminal as it is until the command is there, so that Ctrl-C still cancels the wait for its pod.
func (t *localTerminal) connect(input io.Reader, onAttach func()) client.Terminal {
	if t.keyboard != nil {
		input = keys.NewEscapeProxy(input, t.detachKeys)
	}
	resized := make(chan client.TerminalSize, 1)
	t.stopResizing = onResize(func() {
		select {
		case <-resized:
		default:
		}
		resized <- t.size()
	})
	return client.Terminal{Keys: keyReader{input, t}, Size: t.size(), Resized: resized, OnAttach: func() {
		onAttach()
		t.mutex.Lock()
		defer t.mutex.Unlock()
		if t.keyboard != nil {
			// If this fails the terminal is gone, which the next read says.
			t.cooked, _ = term.MakeRaw(int(t.keyboard.Fd()))
		}
	}}
}

func (t *localTerminal) size() (size client.TerminalSize) {
	for _, file := range []*os.File{t.window, t.keyboard} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return client.TerminalSize{Columns: uint16(columns), Rows: uint16(rows)}
		}
	}
	return size
}

// restore also undoes what a command that was left, or killed, has switched on. It does nothing for a nil terminal.
func (t *localTerminal) restore() {
	if t == nil {
		return
	}
	t.stopResizing()
	if t.window != nil {
		const plainColours = "\x1b[0m"
		_, _ = io.WriteString(t.window, t.modes.Leave()+plainColours)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.cooked != nil {
		_ = term.Restore(int(t.keyboard.Fd()), t.cooked)
	}
}

// isLost reports whether the window has been closed, or the connection to this machine lost.
func (t *localTerminal) isLost() bool {
	return t != nil && t.window != nil && ifTerminal(t.window) == nil
}

type keyReader struct {
	keys     io.Reader
	terminal *localTerminal
}

// Read takes a keyboard's end for the loss of its window: in raw mode, Ctrl-D is a key like any other.
func (r keyReader) Read(buffer []byte) (int, error) {
	count, err := r.keys.Read(buffer)
	switch {
	case err == nil:
	case errors.Is(err, io.EOF) && ifTerminal(r.terminal.keyboard) != nil:
		// Ctrl-D, typed before the command was there.
		return copy(buffer, "\x04"), nil
	case r.terminal.keyboard != nil || (errors.Is(err, io.EOF) && r.terminal.detachesAtEnd):
		err = errDetached
	}
	return count, err
}
