package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// ErrNameTaken means that a run has the name given to WithName, but another spec.
var ErrNameTaken = errors.New("a run with that name and another spec exists")

// abandonTimeout bounds the cancellation that follows the end of Run's context.
const abandonTimeout = 5 * time.Second

// Run starts a command and returns the finished run. If ctx ends first, Run cancels the command,
// unless it was started WithName: then it goes on, and the next Run with that name attaches to it.
func (c *Client) Run(ctx context.Context, spec v1alpha1.CommandRunSpec, opts ...Option) (*v1alpha1.CommandRun, error) {
	chosen := collect(opts)
	request, err := c.prepare(ctx, spec, opts)
	if err != nil {
		return nil, err
	}
	run, err := c.create(ctx, request, chosen)
	if err == nil && !chosen.dryRun {
		run, err = c.Wait(ctx, run, opts...)
	}
	if err != nil && ctx.Err() != nil && chosen.name == "" {
		grace, stop := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
		defer stop()
		if cancelErr := c.Cancel(grace, request.Name); cancelErr != nil && !apierrors.IsNotFound(cancelErr) {
			err = errors.Join(err, fmt.Errorf("run %s may still be going: %w", request.Name, cancelErr))
		}
	}
	return run, err
}

// Start creates a run and returns without waiting. It picks the name first, so a retry after a lost
// answer finds the run instead of starting the command twice.
func (c *Client) Start(ctx context.Context, spec v1alpha1.CommandRunSpec, opts ...Option) (*v1alpha1.CommandRun, error) {
	request, err := c.prepare(ctx, spec, opts)
	if err != nil {
		return nil, err
	}
	return c.create(ctx, request, collect(opts))
}

func (c *Client) post(ctx context.Context, request *v1alpha1.CommandRun, chosen options) (*v1alpha1.CommandRun, error) {
	metav1.SetMetaDataLabel(&request.ObjectMeta, clientLabel, c.id)
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	to := target{resource: runsResource}
	if chosen.dryRun {
		to.query = url.Values{"dryRun": {metav1.DryRunAll}}
	}
	// Once the TTL may have deleted the first attempt's run, another attempt could run it again.
	safeUntil := time.Now().Add(time.Duration(ptr.Deref(request.Spec.TTLSecondsAfterFinished, math.MaxInt32)) * time.Second)
	var lastErr error
	attempts := 0
	run, err := retry(ctx, c, requestPatience, func() (run *v1alpha1.CommandRun, _ error) {
		if lastErr != nil && !apierrors.IsTooManyRequests(lastErr) && time.Now().After(safeUntil) {
			return nil, fmt.Errorf("run %s may have started, and its TTL is too short to find out: %s", request.Name, lastErr.Error())
		}
		attempts++
		run, lastErr = exchange[v1alpha1.CommandRun](ctx, c, http.MethodPost, to, body)
		return run, lastErr
	})
	if !apierrors.IsAlreadyExists(err) {
		return run, err
	}
	// After a lost answer, it is most likely this call's own.
	if run, err = c.findExisting(ctx, request); err == nil && (attempts == 1 || run.Labels[clientLabel] != c.id) {
		chosen.onExisting(run)
	}
	return run, err
}

func (c *Client) findExisting(ctx context.Context, request *v1alpha1.CommandRun) (*v1alpha1.CommandRun, error) {
	existing, err := c.Get(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	spec := request.Spec
	if existing.Spec.Input == v1alpha1.InputStream {
		spec.Stdin = ""
	}
	hash, err := hashOf(spec)
	// A run without a name of the caller's has no hash, and can only be this call's own.
	if _, isNamed := request.Annotations[specHashAnnotation]; isNamed && existing.Annotations[specHashAnnotation] != hash {
		return nil, cmp.Or(err, fmt.Errorf("%s: %w", request.Name, ErrNameTaken))
	}
	return existing, nil
}

// Wait returns run once it has finished. All waits for one client's runs share one watch, which
// outlasts dropped connections. The end of ctx ends only the wait.
func (c *Client) Wait(ctx context.Context, run *v1alpha1.CommandRun, opts ...Option) (*v1alpha1.CommandRun, error) {
	chosen := collect(opts)
	if chosen.input != nil && run.Spec.Input == "" {
		// Start has stored it.
		chosen.input = nil
	}
	if chosen.log != nil || chosen.input != nil {
		return c.waitWithStreams(ctx, run, chosen)
	}
	return c.awaitResult(ctx, run, chosen.onUpdate)
}

// Get returns a run as it is now.
func (c *Client) Get(ctx context.Context, name string) (*v1alpha1.CommandRun, error) {
	return call[v1alpha1.CommandRun](ctx, c, http.MethodGet, target{resource: runsResource, name: name}, nil)
}

// Cancel asks a run to stop and keep its result. It does nothing to the result of a finished run.
func (c *Client) Cancel(ctx context.Context, name string) error {
	to := target{resource: runsResource, name: name}
	_, err := call[struct{}](ctx, c, http.MethodPatch, to, []byte(`{"spec":{"cancel":true}}`))
	return err
}

// Signal sends a signal, such as "TERM", "SIGUSR1" or "9", to each process of a running command. It makes one
// attempt, so that none gets it twice.
func (c *Client) Signal(ctx context.Context, name, signal string) error {
	to := target{resource: runsResource, name: name, subresource: "signal", query: url.Values{streamapi.ParamSignal: {signal}}}
	_, err := c.sendOnce(ctx, http.MethodPost, to, nil)
	return err
}

// Delete stops a run and removes it with its result.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, target{resource: runsResource, name: name}, nil)
	return err
}

// Processes returns the processes of a running command.
func (c *Client) Processes(ctx context.Context, name string) ([]v1alpha1.Process, error) {
	to := target{resource: runsResource, name: name, subresource: "processes"}
	processes, err := call[[]v1alpha1.Process](ctx, c, http.MethodGet, to, nil)
	if err != nil {
		return nil, err
	}
	return *processes, nil
}
