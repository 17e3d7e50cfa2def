package client

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// creator is the user name that the client's runs carry, once that is known. It is empty if the cluster does not say.
type creator struct{ atomic.Pointer[string] }

// User asks the API server who the client is.
func (c *Client) User(ctx context.Context) (string, error) {
	type review struct {
		Status struct {
			UserInfo struct {
				Username string `json:"username"`
			} `json:"userInfo"`
		} `json:"status"`
	}
	answer, err := call[review](ctx, c, http.MethodPost, target{path: "/apis/authentication.k8s.io/v1/selfsubjectreviews"}, []byte("{}"))
	if err != nil {
		return "", err
	}
	c.creator.Store(&answer.Status.UserInfo.Username)
	return answer.Status.UserInfo.Username, nil
}

// sign sets the run's creator, or leaves that out if the client may not know its own name.
func (c *Client) sign(ctx context.Context, run *v1alpha1.CommandRun) error {
	name := c.creator.Load()
	if name == nil {
		user, err := c.User(ctx)
		if err != nil && !apierrors.IsForbidden(err) && !errors.Is(err, ErrNotInstalled) {
			return err
		}
		name = &user
		c.creator.Store(name)
	}
	if delete(run.Annotations, v1alpha1.CreatedByAnnotation); *name != "" {
		metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1alpha1.CreatedByAnnotation, *name)
	}
	return nil
}

// create asks for the user's name again after a refusal of it: some clouds give each new token another.
func (c *Client) create(ctx context.Context, request *v1alpha1.CommandRun, chosen options) (run *v1alpha1.CommandRun, err error) {
	for range 2 {
		if err = c.sign(ctx, request); err != nil {
			return nil, err
		}
		if run, err = c.post(ctx, request, chosen); !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), v1alpha1.CreatedByAnnotation) {
			break
		}
		c.creator.Store(nil)
	}
	return run, err
}
