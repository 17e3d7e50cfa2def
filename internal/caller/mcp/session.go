package mcp

import (
	"context"
	"errors"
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

const closeTimeout = 5 * time.Second

// session is one caller with its workspace.
type session struct {
	options Options
	client  *client.Client
	// token is the caller's latest, over HTTP.
	token atomic.Pointer[string]

	mutex     sync.Mutex
	workspace string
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

// useWorkspace returns the session's workspace, which it makes on first use.
func (s *session) useWorkspace(ctx context.Context) (string, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.workspace == "" {
		created, err := s.client.CreateWorkspace(ctx, "", s.options.NewWorkspace)
		if err != nil {
			return "", fmt.Errorf("creating the session's workspace: %w", err)
		}
		s.workspace = created.Name
	}
	return s.workspace, nil
}

// lossOf returns an error if a workspace is known to be gone. The session then moves on to a new one,
// but only after this error, so that a model never takes an empty workspace for its old one. Calls
// ask only once they are in trouble, which spares the others a request.
func (s *session) lossOf(ctx context.Context, name string) error {
	workspace, err := s.client.GetWorkspace(ctx, name)
	var fate string
	switch {
	case apierrors.IsNotFound(err) && s.options.SharedWorkspace != "":
		return err
	case s.options.SharedWorkspace != "":
		return nil
	case apierrors.IsNotFound(err), err == nil && workspace.DeletionTimestamp != nil:
		fate = "was deleted, as happens when it is idle"
	case err == nil && client.Readiness(workspace).Reason == v1alpha1.ReasonPodLost:
		fate = "lost its pod"
	default:
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.workspace == name {
		s.workspace = ""
	}
	return errors.New("this session's workspace " + fate + ", so its files and processes are gone. " +
		"The next call starts in a new, empty workspace")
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
