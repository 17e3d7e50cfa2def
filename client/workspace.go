package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	workspace, err := retry(ctx, c, watchPatience, func() (*v1alpha1.CommandWorkspace, error) {
		return c.awaitSettled(ctx, name)
	})
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("waiting for workspace %s: %w", name, err)
	}
	if ready := Readiness(workspace); v1alpha1.IsStalled(ready.Reason) {
		return nil, fmt.Errorf("workspace %s is %s: %s", name, ready.Reason, ready.Message)
	}
	return workspace, nil
}

func (c *Client) awaitSettled(ctx context.Context, name string) (*v1alpha1.CommandWorkspace, error) {
	workspace, err := c.GetWorkspace(ctx, name)
	if err != nil || Readiness(workspace).Reason != v1alpha1.ReasonPending {
		return workspace, err
	}
	deleted := false
	// Version 0 never expires, and begins with the object as the API server has it cached.
	query := url.Values{"fieldSelector": {"metadata.name=" + name}, "resourceVersion": {"0"}}
	err = readEvents(ctx, c, workspacesResource, query, func(kind watch.EventType, changed *v1alpha1.CommandWorkspace) bool {
		if isBefore(changed.ResourceVersion, workspace.ResourceVersion) {
			return true
		}
		workspace, deleted = changed, kind == watch.Deleted
		return !deleted && Readiness(changed).Reason == v1alpha1.ReasonPending
	})
	if deleted {
		return nil, ErrDeleted
	}
	return workspace, err
}

// Readiness returns a workspace's Ready condition, which is Pending until the manager has written one.
func Readiness(workspace *v1alpha1.CommandWorkspace) metav1.Condition {
	return workspace.Readiness()
}
