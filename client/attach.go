package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
	"github.com/commandrun/commandrun/internal/wire/window"
)

// InputError means that a command's input could not be read or passed on. The command has not seen its end.
type InputError struct {
	Cause error
	// isLocal is set if the reader failed.
	isLocal bool
}

func (e *InputError) Error() string { return "passing on the input: " + e.Cause.Error() }
func (e *InputError) Unwrap() error { return e.Cause }

// attachment is a caller's side of a run, through any number of connections. Its connection never waits for the
// caller's reader or writers, so a pause of those can outlast a manager.
type attachment struct {
	// onAttach is called before the first frame is taken.
	onAttach func()

	mutex sync.Mutex
	// changed is broadcast after every change of what the mutex guards.
	changed sync.Cond
	// request has the offsets up to which output has arrived, and taken those up to which it has been written.
	request streamapi.AttachRequest
	taken   streamapi.LogRequest
	// inbox has the frames in between. skipped is where a terminal's output begins for this caller.
	inbox   window.Window
	skipped int64
	// outbox has the input that has not been acknowledged, and sent is how far it has gone out.
	outbox     window.Window
	sent       int64
	inputEnded bool
	size       TerminalSize
	// over is set once nothing more will arrive, and dropped if what has is not wanted either.
	over, dropped bool
}

// change locks the attachment until the function that it returns is called.
func (a *attachment) change() (done func()) {
	a.mutex.Lock()
	return func() {
		a.mutex.Unlock()
		a.changed.Broadcast()
	}
}

// attach returns nil once the command has ended and all its output has been written.
func (f *follower) attach(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a := f.newAttachment()
	context.AfterFunc(ctx, func() {
		defer a.change()()
		a.dropped = true
	})
	if terminal := f.chosen.terminal; terminal != nil {
		go a.followSize(ctx, terminal.Resized)
	}
	if f.chosen.input != nil {
		go func() {
			if err := a.read(f.chosen.input); err != nil {
				stop(&InputError{Cause: err, isLocal: true})
			}
		}()
	}
	var delivery sync.WaitGroup
	var deliveryErr error
	if f.to != nil {
		delivery.Go(func() {
			deliveryErr = a.deliver(f.to)
			stop(deliveryErr)
		})
	}
	err := f.stayConnected(ctx, a)
	done := a.change()
	a.over = true
	done()
	delivery.Wait()
	return cmp.Or(err, deliveryErr)
}

func (f *follower) newAttachment() *attachment {
	a := &attachment{onAttach: func() {}, request: streamapi.AttachRequest{Caller: rand.Text(), Input: f.chosen.input != nil, Output: f.to != nil}}
	a.changed.L = &a.mutex
	if f.to != nil {
		a.request.LogRequest, a.taken = f.to.cursor.LogRequest, f.to.cursor.LogRequest
	}
	if terminal := f.chosen.terminal; terminal != nil {
		if a.size = terminal.Size; terminal.OnAttach != nil {
			a.onAttach = sync.OnceFunc(terminal.OnAttach)
		}
	}
	return a
}

// stayConnected does not give up on an unavailable API while the command is still running. Between connections it
// is the only one to use the attachment's request.
func (f *follower) stayConnected(ctx context.Context, a *attachment) error {
	// A request for a run that waits its turn would take its namespace's room from those that are running.
	select {
	case <-f.bound:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for pace := (attempts{patience: logPatience}); ; {
		query := a.request.Query()
		query.Set(streamapi.ParamUID, string(f.run.UID))
		conn, err := f.client.dial(ctx, target{resource: runsResource, name: f.run.Name, subresource: "attach", query: query})
		if err == nil {
			pace.reset()
			a.onAttach()
			err = (&connection{attachment: a, conn: conn, ackTimers: map[time.Duration]bool{}}).serve(ctx)
			a.request.Reconnects++
		}
		// An API that has served this run is only being registered again.
		switch isTransient := f.client.isTransient(err) || (a.request.Reconnects > 0 && errors.Is(err, ErrStreamsOff)); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		// An earlier call with this name has given the run its input.
		case apierrors.IsConflict(err) && a.request.Input && f.chosen.name != "" && f.run.Spec.Input == v1alpha1.InputStream:
			a.request.Input = false
		case !isTransient && a.request.Input && !apierrors.IsGone(err) && !apierrors.IsNotFound(err):
			return &InputError{Cause: err}
		case !isTransient || (!pace.wait(ctx) && f.hasFinished()):
			return fmt.Errorf("attaching to run %s: %w", f.run.Name, err)
		}
	}
}

func (f *follower) hasFinished() bool {
	select {
	case <-f.finished:
		return true
	default:
		return false
	}
}

// await reports false if the attachment is dropped first.
func (a *attachment) await(holds func() bool) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for !a.dropped && !holds() {
		a.changed.Wait()
	}
	return !a.dropped
}
