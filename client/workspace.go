package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// CreateWorkspace creates a workspace, under a new name if name is empty. Runs and file transfers
// may use it at once: they wait for its pod.
func (c *Client) CreateWorkspace(ctx context.Context, name string, spec v1alpha1.CommandWorkspaceSpec,
) (*v1alpha1.CommandWorkspace, error) {
	if name == "" {
		name = "workspace-" + randomSuffix()
	}
	body, err := json.Marshal(v1alpha1.CommandWorkspace{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "CommandWorkspace",
		Name: name, Labels: map[string]string{clientLabel: c.id},
		Spec: spec,
	})
	if err != nil {
		return nil, err
	}
	attempts := 0
	workspace, err := retry(ctx, c, requestPatience, func() (*v1alpha1.CommandWorkspace, error) {
		attempts++
		return exchange[v1alpha1.CommandWorkspace](ctx, c, http.MethodPost, target{resource: workspacesResource}, body)
	})
	if apierrors.IsAlreadyExists(err) && attempts > 1 {
		if existing, getErr := c.GetWorkspace(ctx, name); getErr == nil && existing.Labels[clientLabel] == c.id {
			return existing, nil
		}
	}
	return workspace, err
}

// GetWorkspace returns a workspace as it is now.
func (c *Client) GetWorkspace(ctx context.Context, name string) (*v1alpha1.CommandWorkspace, error) {
	return call[v1alpha1.CommandWorkspace](ctx, c, http.MethodGet, target{resource: workspacesResource, name: name}, nil)
}

// DeleteWorkspace deletes a workspace with its files, and ends its runs.
func (c *Client) DeleteWorkspace(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, target{resource: workspacesResource, name: name}, nil)
	return err
}

// WaitWorkspace returns a workspace once it is ready or suspended, and an error if it was refused or
// has lost its pod.
func (c *Client) WaitWorkspace(ctx context.Context, name string) (*v1alpha1.CommandWorkspace, error) {
	workspace, err := c.awaitSettled(ctx, name)
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("waiting for workspace %s: %w", name, err)
	}
	if ready := workspace.Readiness(); v1alpha1.IsStalled(ready.Reason) {
		return nil, fmt.Errorf("workspace %s is %s: %s", name, ready.Reason, ready.Message)
	}
	return workspace, nil
}

func (c *Client) awaitSettled(ctx context.Context, name string) (*v1alpha1.CommandWorkspace, error) {
	for pace := (attempts{patience: watchPatience}); ; {
		workspace, err := c.GetWorkspace(ctx, name)
		if err != nil || !isPending(workspace) {
			return workspace, err
		}
		began := time.Now()
		if workspace, err = c.watchWhilePending(ctx, name); time.Since(began) > requestPatience {
			pace.reset()
		}
		if err == nil || (!c.isTransient(err) && !hasCode(err, http.StatusGone)) || !pace.wait(ctx) {
			return workspace, err
		}
	}
}

func isPending(workspace *v1alpha1.CommandWorkspace) bool {
	return workspace.Readiness().Reason == v1alpha1.ReasonPending
}

// watchWhilePending starts at a list's version. The object's own may be too old, and some API servers refuse version 0.
func (c *Client) watchWhilePending(ctx context.Context, name string) (*v1alpha1.CommandWorkspace, error) {
	query := url.Values{"fieldSelector": {"metadata.name=" + name}}
	found, err := exchange[v1alpha1.CommandWorkspaceList](ctx, c, http.MethodGet, target{resource: workspacesResource, query: query}, nil)
	if err != nil {
		return nil, err
	}
	if len(found.Items) == 0 {
		return nil, ErrDeleted
	}
	workspace, deleted := &found.Items[0], false
	if query.Set("resourceVersion", found.ResourceVersion); isPending(workspace) {
		err = readEvents(ctx, c, workspacesResource, query, func(kind watch.EventType, changed *v1alpha1.CommandWorkspace) bool {
			workspace, deleted = changed, kind == watch.Deleted
			return !deleted && isPending(changed)
		})
	}
	if deleted {
		return nil, ErrDeleted
	}
	return workspace, err
}
