package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// ErrDeleted means that what was awaited was deleted first.
var ErrDeleted = errors.New("it was deleted")

// ErrNoManager means that a run was not started within its start timeout, and that no manager has
// recorded even that. The run has been canceled, so the command will not run later.
var ErrNoManager = errors.New("no manager has started or ended it within its start timeout; kubectl cmdrun doctor may say why")

// managerPatience is how long after a run's start timeout its manager may take to say so.
const managerPatience = 5 * time.Second

// waiter holds the latest news of one run, so that a slow caller never holds up the watch.
type waiter struct {
	name    string
	uid     types.UID
	changed chan struct{}

	mutex  sync.Mutex
	latest *v1alpha1.CommandRun
	err    error
}

func (w *waiter) tell(run *v1alpha1.CommandRun, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err != nil || w.latest.Finished() {
		return
	}
	if run != nil && !isBefore(run.ResourceVersion, w.latest.ResourceVersion) {
		w.latest = run
	}
	w.err = err
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *waiter) news() (*v1alpha1.CommandRun, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.latest, w.err
}

// refresh reads the run, for when the watch has passed changes that the waiter did not get.
func (c *Client) refresh(ctx context.Context, w *waiter) error {
	run, err := c.Get(ctx, w.name)
	switch {
	case apierrors.IsNotFound(err), err == nil && run.UID != w.uid:
		w.tell(nil, ErrDeleted)
	case err == nil:
		w.tell(run, nil)
	default:
		return err
	}
	return nil
}

func (c *Client) awaitResult(ctx context.Context, run *v1alpha1.CommandRun, observe func(*v1alpha1.CommandRun),
) (*v1alpha1.CommandRun, error) {
	if run.UID == "" {
		return nil, fmt.Errorf("run %q has no UID: pass what Start or Get returned", run.Name)
	}
	observe(run)
	if run.Finished() {
		return run, nil
	}
	w := &waiter{name: run.Name, uid: run.UID, latest: run, changed: make(chan struct{}, 1)}
	leave, missedNothing := c.watches.join(c, run, w)
	defer leave()
	var err error
	if !missedNothing {
		err = c.refresh(ctx, w)
	}
	for overdue := time.After(time.Duration(run.Spec.StartTimeoutSeconds)*time.Second + managerPatience); err == nil; {
		select {
		case <-overdue:
			err = c.abandonIfUnstarted(ctx, w)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-w.changed:
			run, err = w.news()
			observe(run)
			if run.Finished() {
				return run, nil
			}
		}
	}
	return nil, fmt.Errorf("waiting for run %s: %w", run.Name, err)
}

// abandonIfUnstarted cancels a run that has no agent, unless it gets one at that very moment.
func (c *Client) abandonIfUnstarted(ctx context.Context, w *waiter) error {
	isUnstarted := func(run *v1alpha1.CommandRun) bool { return run.Verdict().Reason == v1alpha1.ReasonPending }
	if run, _ := w.news(); !isUnstarted(run) {
		return nil
	}
	if err := c.refresh(ctx, w); err != nil {
		return err
	}
	run, err := w.news()
	if err != nil || !isUnstarted(run) {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"cancel":true}}`, run.ResourceVersion)
	// A caller who may not cancel it can go on waiting. After a conflict there is a manager after all.
	if _, err := call[struct{}](ctx, c, http.MethodPatch, target{resource: runsResource, name: w.name}, patch); err != nil {
		return nil //nolint:nilerr // See above.
	}
	if cause := run.Verdict().Message; cause != "" {
		return fmt.Errorf("%w (it was last %s)", ErrNoManager, cause)
	}
	return ErrNoManager
}
