package client

import (
	"io"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// Option changes how a run is started or awaited. Give Start and Wait the same ones: each takes what
// concerns it.
type Option func(*options)

type options struct {
	name                 string
	labels, annotations  map[string]string
	dryRun               bool
	log                  *LogOptions
	input                io.Reader
	terminal             *Terminal
	onUpdate, onExisting func(*v1alpha1.CommandRun)
}

func collect(list []Option) options {
	ignore := func(*v1alpha1.CommandRun) {}
	collected := options{onUpdate: ignore, onExisting: ignore}
	for _, apply := range list {
		apply(&collected)
	}
	return collected
}

func (o *options) wantsEveryByte() bool { return o.log != nil && (o.log.Lossless || o.input != nil) }

// WithName starts the run under a name of the caller's, which makes it an idempotency key: while a
// run with that name and the same spec exists, Start returns it. Another spec is an error. Streamed input
// is no part of the spec: a run that has had its input is not given it again.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// OnExisting calls observe if Start finds that the run of WithName exists already.
func OnExisting(observe func(*v1alpha1.CommandRun)) Option {
	return func(o *options) { o.onExisting = observe }
}

// WithLabels starts the run with labels.
func WithLabels(labels map[string]string) Option { return func(o *options) { o.labels = labels } }

// WithAnnotations starts the run with annotations.
func WithAnnotations(annotations map[string]string) Option {
	return func(o *options) { o.annotations = annotations }
}

// WithDryRun makes Start return the run as the API server would store it, and store nothing.
func WithDryRun() Option { return func(o *options) { o.dryRun = true } }

// WithOutput writes the command's output, live and past the status's cap, while waiting. Slow writers
// slow the command. If any is missing even so, the wait returns the finished run together with an *IncompleteOutputError.
func WithOutput(stdout, stderr io.Writer) Option {
	return WithLog(LogOptions{Stdout: stdout, Stderr: stderr, Lossless: true})
}

// WithLog is WithOutput with offsets, and notice of gaps and of masking.
func WithLog(log LogOptions) Option { return func(o *options) { o.log = &log } }

// WithInput gives the command any bytes as its standard input, live, while waiting. Where CanAttach says no,
// Start reads input to its end and stores it as spec.stdin. If input fails, the command is canceled. A Read
// that blocks may outlast the wait.
func WithInput(input io.Reader) Option { return func(o *options) { o.input = input } }

// TerminalSize is in characters.
type TerminalSize = streamapi.TerminalSize

// Terminal is the caller's end of a command's terminal.
type Terminal struct {
	// Keys is what is typed. Its end is passed on as Ctrl-D. An error ends the wait, and the command runs on.
	Keys io.Reader
	// Size is the first size, and Resized has the later ones.
	Size    TerminalSize
	Resized <-chan TerminalSize
	// OnAttach, if set, is called once, before the first live output: the time to switch to raw mode.
	OnAttach func()
}

// WithTerminal starts the command on a terminal, or takes over that of a running one. What the terminal shows
// goes to the stdout of WithOutput.
func WithTerminal(terminal Terminal) Option {
	return func(o *options) { o.terminal, o.input = &terminal, terminal.Keys }
}

// OnUpdate calls observe with the run while waiting, first as it is and then after changes. Changes
// in quick succession may come as one. observe must not modify the run.
func OnUpdate(observe func(*v1alpha1.CommandRun)) Option {
	return func(o *options) { o.onUpdate = observe }
}
