package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	cacheEntries = 4096
	// existingTTL is long, since only a server that remembers a workspace can refuse a call for its loss.
	existingTTL = 7 * 24 * time.Hour
)

var errWaitIsOver = errors.New("the call has waited for as long as it may")

// origin is where a call comes from.
type origin struct {
	caller
	// session is empty where the protocol has none.
	session string
	// callKey, if set, labels the call's run, so that another server can cancel it.
	callKey string
}

// placeInput is in every tool's arguments.
type placeInput struct {
	Workspace string `json:"workspace,omitempty" jsonschema:"The workspace that an earlier result named. Always give it once you have one."`
}

func (p placeInput) handle() string { return p.Workspace }

// placeResult is in every tool's result.
type placeResult struct {
	Workspace string   `json:"workspace" jsonschema:"Give this to later calls, to find the same files and processes."`
	Notes     []string `json:"notes,omitempty" jsonschema:"What is new or was left out, and how to get it."`
}

func (p *placeResult) complete(c *call) { p.Workspace, p.Notes = c.workspace, c.notes }

// call is one use of a tool.
type call struct {
	*server
	origin
	began     time.Time
	workspace string
	// isDefault is set if the workspace is the one that a call without a handle gets.
	isDefault bool
	notes     []string
}

func (s *server) newCall(from origin, handle string) (*call, error) {
	if handle != "" && handle != s.SharedWorkspace && !from.owns(handle) {
		return nil, fmt.Errorf("%.80q is no workspace of yours: give the workspace of an earlier result exactly, or leave it out", handle)
	}
	own := s.SharedWorkspace
	if own == "" {
		own = from.handleFor(cmp.Or(from.session, rand.Text()))
	}
	// A handle never makes a workspace anew, or it would pass an empty one off as the old.
	return &call{server: s, origin: from, began: time.Now(), workspace: cmp.Or(handle, own), isDefault: handle == "" || handle == s.SharedWorkspace}, nil
}

func (c *call) note(format string, arguments ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, arguments...))
}

// explain adds the notes to a failure, which has no other place for them.
func (c *call) explain(err error) error {
	if err == nil || len(c.notes) == 0 {
		return err
	}
	return fmt.Errorf("%w\n%s", err, strings.Join(c.notes, "\n"))
}

// patiently returns a context that ends with errWaitIsOver before a host would give up on the call.
func (c *call) patiently(ctx context.Context) (context.Context, func()) {
	ctx, hurry := context.WithCancelCause(ctx)
	keepWaiting := context.AfterFunc(c.waiting, func() { hurry(errWaitIsOver) })
	ctx, stop := context.WithDeadlineCause(ctx, c.began.Add(c.MaxWait), errWaitIsOver)
	return ctx, func() { keepWaiting(); stop(); hurry(nil) }
}

func waitIsOver(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errWaitIsOver) }

// provideWorkspace makes the default workspace if it is missing.
func (c *call) provideWorkspace(ctx context.Context) error {
	if _, exists := c.existing.Get(c.workspace); exists || !c.isDefault || !c.canCreate() {
		return nil
	}
	_, err := c.client.GetWorkspace(ctx, c.workspace)
	if apierrors.IsNotFound(err) {
		if _, err = c.client.CreateWorkspace(ctx, c.workspace, c.NewWorkspace); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating a workspace: %w", err)
		}
		err = nil
		c.note("This call made a new, empty workspace, which has no files from earlier calls. To stay in it, give later calls "+
			`"workspace": %q. It is deleted after %v without use.`, c.workspace, time.Duration(c.NewWorkspace.DeleteAfterIdleSeconds)*time.Second)
	}
	if err == nil {
		c.existing.Add(c.workspace, true, existingTTL)
	}
	return err
}

// moveToClone goes on in a new copy of the workspace. The same key gives the same copy.
func (c *call) moveToClone(ctx context.Context, key, shell string) error {
	if err := c.loss(ctx); err != nil {
		return err
	}
	source, clone := c.workspace, c.handleFor(c.workspace, cmp.Or(key, rand.Text()))
	spec := v1alpha1.CommandWorkspaceSpec{CloneFrom: v1alpha1.ObjectName(source), DeleteAfterIdleSeconds: c.NewWorkspace.DeleteAfterIdleSeconds}
	if _, err := c.client.CreateWorkspace(ctx, clone, spec); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating a workspace: %w", err)
	}
	patient, stop := c.patiently(ctx)
	defer stop()
	made, err := c.client.WaitWorkspace(patient, clone)
	if err != nil && !waitIsOver(patient) {
		return err
	}
	c.workspace, c.isDefault = clone, false
	c.note("This call made the new workspace %s, with a copy of the kept files of %s but none of its processes. "+
		"Of its shells, only the one that this call names goes on there. Give either workspace to later calls.", clone, source)
	if shell != "" {
		if err := c.copyShell(patient, shell, source); err != nil {
			return fmt.Errorf("the shell %.60q could not be copied, so the command was not run: %w", shell, err)
		}
	}
	if err != nil {
		c.note("The copy is not whole yet. Change nothing in %s until this run has started.", source)
	} else if message := made.Readiness().Message; message != "" {
		c.note("About the copy: %s", message)
	}
	return nil
}

// loss returns an error if the workspace is known to be gone. Calls ask only once they are in trouble, which
// spares the others a request.
func (c *call) loss(ctx context.Context) error {
	workspace, err := c.client.GetWorkspace(ctx, c.workspace)
	isShared := c.workspace == c.SharedWorkspace
	var fate string
	switch {
	case apierrors.IsNotFound(err) && isShared && !c.canCreate():
		return err
	case apierrors.IsNotFound(err), err == nil && workspace.DeletionTimestamp != nil:
		fate = "was deleted, as happens when it is idle"
	case err == nil && !isShared && workspace.Readiness().Reason == v1alpha1.ReasonPodLost:
		// It holds nothing, and its session needs the name.
		if err := c.client.DeleteWorkspace(ctx, c.workspace); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("the workspace %s has lost its pod, and cannot be replaced: %w", c.workspace, err)
		}
		fate = "lost its pod"
	default:
		return nil
	}
	c.existing.Remove(c.workspace)
	return fmt.Errorf("the workspace %s %s, so its files and processes are gone. Leave workspace out to start again", c.workspace, fate)
}

// ownRun returns a run of the call's workspace. The caller's rights may reach further, but a model's do not.
func (c *call) ownRun(ctx context.Context, name string) (*v1alpha1.CommandRun, error) {
	run, err := c.client.Get(ctx, name)
	if apierrors.IsNotFound(err) || err == nil && string(run.Spec.WorkspaceName) != c.workspace {
		return nil, fmt.Errorf("this workspace has no run %q: give the workspace that came with it; a finished run is kept for an hour", name)
	}
	return run, err
}
