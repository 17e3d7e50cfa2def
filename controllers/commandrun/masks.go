package commandrun

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// +kubebuilder:rbac:groups=commandrun.dev,resources=commandworkspaces,verbs=patch

// shareMasks keeps a workspace's Secrets masked when its files outlive its agent. It records the run's own
// on the workspace, without their values, and returns the recorded ones for an agent that may lack them.
func (r *Reconciler) shareMasks(ctx context.Context, run *objects.Run, secrets []string, view sessions.View) ([]*agentapi.Variable, error) {
	workspace, err := r.Placer.WorkspaceOf(ctx, run)
	if err != nil {
		return nil, err
	}
	recorded := workspace.MaskedSecrets()
	if err := r.recordSecrets(ctx, workspace, secrets); err != nil {
		return nil, err
	}
	if view.GotStart || (view.Status.GetFresh() && workspace.Spec.Storage == nil && workspace.Status.Clone == nil) {
		return nil, nil
	}
	return r.readMasks(ctx, run.Namespace, recorded)
}

// recordSecrets forgets the oldest when the list is full.
func (r *Reconciler) recordSecrets(ctx context.Context, workspace *objects.Workspace, secrets []string) error {
	attempts := 0
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if attempts++; attempts > 1 {
			if workspace, err = objects.GetByUID[objects.Workspace](ctx, r.Store.Live, client.ObjectKeyFromObject(workspace), workspace.UID); workspace == nil {
				return err
			}
		}
		all := workspace.MaskedSecrets()
		known := len(all)
		for _, secret := range secrets {
			if !slices.Contains(all, secret) {
				all = append(all, secret)
			}
		}
		if len(all) == known {
			return nil
		}
		next := workspace.DeepCopy()
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.MaskedSecretsAnnotation, objects.JoinSecrets(all))
		return r.Store.Patch(ctx, next, client.MergeFromWithOptions(workspace, client.MergeFromWithOptimisticLock{}))
	})
}

// readMasks passes over what is gone or no longer usable, since anyone who may change the workspace can
// have written the list.
func (r *Reconciler) readMasks(ctx context.Context, namespace string, recorded []string) (masks []*agentapi.Variable, _ error) {
	var env []v1alpha1.EnvVar
	// The newest first, in case not all fit.
	for _, secret := range slices.Backward(recorded) {
		if name, key, _ := strings.Cut(secret, "/"); len(validation.IsDNS1123Subdomain(name)) == 0 {
			env = append(env, v1alpha1.EnvVar{ValueFrom: &v1alpha1.EnvVarSource{SecretKeyRef: &v1alpha1.KeyRef{Name: v1alpha1.ObjectName(name), Key: key}}})
		}
	}
	values := newEnvReader(r.Store.Live, namespace, env)
	if len(values.wanted) > 0 && !r.Requests.Spend(namespace, len(values.wanted)) {
		return nil, budget.ErrRequests
	}
	size := 0
	for _, variable := range env {
		source, key := objects.SourceOf(variable)
		value, err := values.read(ctx, source, key.Key)
		if !obstacle.IsOrNil(err) {
			return nil, err
		}
		if size += len(value); err == nil && size <= maxEnvBytes {
			masks = append(masks, &agentapi.Variable{Name: podlayout.MarkerVariable, Value: value, Secret: true})
		}
	}
	return masks, nil
}
