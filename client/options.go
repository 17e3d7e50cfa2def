package client

import (
	"io"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Option changes how a run is started or awaited. Start ignores the options of waiting, and Wait
// those of starting.
type Option func(*options)

type options struct {
	name                string
	labels, annotations map[string]string
	dryRun              bool
	log                 *LogOptions
	onUpdate            func(*v1alpha1.CommandRun)
}

func collect(list []Option) options {
	collected := options{onUpdate: func(*v1alpha1.CommandRun) {}}
	for _, apply := range list {
		apply(&collected)
	}
	return collected
}

// WithName starts the run under a name of the caller's, which makes it an idempotency key: while a
// run with that name and the same spec exists, Start returns it. Another spec is an error.
func WithName(name string) Option { return func(o *options) { o.name = name } }

// WithLabels starts the run with labels.
func WithLabels(labels map[string]string) Option { return func(o *options) { o.labels = labels } }

// WithAnnotations starts the run with annotations.
func WithAnnotations(annotations map[string]string) Option {
	return func(o *options) { o.annotations = annotations }
}

// WithDryRun makes Start return the run as the API server would store it, and store nothing.
func WithDryRun() Option { return func(o *options) { o.dryRun = true } }

// WithOutput writes the command's exact output, live and past the status's cap, while waiting. If
// any is missing, the wait returns the finished run together with an *IncompleteOutputError.
func WithOutput(stdout, stderr io.Writer) Option {
	return WithLog(LogOptions{Stdout: stdout, Stderr: stderr})
}

// WithLog is WithOutput with offsets and notice of gaps.
func WithLog(log LogOptions) Option { return func(o *options) { o.log = &log } }

// OnUpdate calls observe with the run while waiting, first as it is and then after changes. Changes
// in quick succession may come as one. observe must not modify the run.
func OnUpdate(observe func(*v1alpha1.CommandRun)) Option {
	return func(o *options) { o.onUpdate = observe }
}
