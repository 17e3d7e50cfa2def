package mcp

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

const (
	// recheckAfter spares commands in quick succession a look at their workspace.
	recheckAfter = time.Second
	closeTimeout = 5 * time.Second
)

// session is one caller with its workspace.
type session struct {
	options Options
	client  *client.Client
	// token is the caller's latest, over HTTP.
	token atomic.Pointer[string]

	mutex     sync.Mutex
	workspace string
	checkedAt time.Time
}

func newSession(options Options, token string) (*session, error) {
	s := &session{options: options, workspace: options.SharedWorkspace}
	s.token.Store(&token)
	config := rest.CopyConfig(options.Config)
	if token != "" {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearerTransport{next: next, token: &s.token} })
	}
	var err error
	s.client, err = client.New(config, options.Namespace)
	return s, err
}

type bearerTransport struct {
	next  http.RoundTripper
	token *atomic.Pointer[string]
}

func (t bearerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+*t.token.Load())
	return t.next.RoundTrip(request)
}

// useWorkspace returns the session's workspace, which it makes on first use. One that is gone is an
// error once, so that a model never takes a new, empty workspace for the old.
func (s *session) useWorkspace(ctx context.Context) (string, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.workspace == "" {
		created, err := s.client.CreateWorkspace(ctx, "", s.options.NewWorkspace)
		if err != nil {
			return "", fmt.Errorf("creating the session's workspace: %w", err)
		}
		s.workspace, s.checkedAt = created.Name, time.Now()
	}
	if time.Since(s.checkedAt) >= recheckAfter {
		if err := s.checkWorkspace(ctx); err != nil {
			return "", err
		}
		s.checkedAt = time.Now()
	}
	return s.workspace, nil
}

func (s *session) checkWorkspace(ctx context.Context) error {
	workspace, err := s.client.GetWorkspace(ctx, s.workspace)
	var fate string
	switch {
	case s.options.SharedWorkspace != "":
		return err
	case apierrors.IsNotFound(err), err == nil && workspace.DeletionTimestamp != nil:
		fate = "was deleted, as happens when it is idle"
	case err == nil && client.Readiness(workspace).Reason == v1alpha1.ReasonPodLost:
		fate = "lost its pod"
	default:
		return err
	}
	s.workspace = ""
	return fmt.Errorf("this session's workspace %s, so its files and processes are gone. "+
		"Nothing was done; the next call starts in a new, empty workspace", fate)
}

func (s *session) currentWorkspace() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.workspace
}

// ownRun returns a run of the session's workspace. The caller's rights may reach further, but a
// model's do not.
func (s *session) ownRun(ctx context.Context, name string) (*v1alpha1.CommandRun, error) {
	run, err := s.client.Get(ctx, name)
	if apierrors.IsNotFound(err) || err == nil && (run.Spec.WorkspaceName == "" || string(run.Spec.WorkspaceName) != s.currentWorkspace()) {
		return nil, fmt.Errorf("this workspace has no run %q; a finished run is kept for an hour", name)
	}
	return run, err
}

// close lets background runs finish before the workspace goes.
func (s *session) close() {
	defer s.client.Close()
	name := s.currentWorkspace()
	if name == "" || s.options.SharedWorkspace != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := s.client.DeleteWorkspaceWhenIdle(ctx, name); err != nil && !apierrors.IsNotFound(err) {
		s.options.Logger.Warn("The workspace stays until its idle time is over", "workspace", name, "error", err)
	}
}
