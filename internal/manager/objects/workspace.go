package objects

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Resume wakes a suspended workspace. It asks once: not while an earlier request is still to be acted on, and
// not from a stale copy.
func (w *Workspace) Resume(ctx context.Context, writer client.Writer) error {
	if asked := w.Annotations[v1alpha1.ResumeAnnotation]; asked != "" && asked != w.Status.ObservedResume {
		return nil
	}
	resumed := w.DeepCopy()
	metav1.SetMetaDataAnnotation(&resumed.ObjectMeta, v1alpha1.ResumeAnnotation, rand.Text())
	return writer.Patch(ctx, resumed, client.MergeFromWithOptions(w, client.MergeFromWithOptimisticLock{}))
}

// MaskedSecrets returns the Secrets' keys whose values may be in the workspace's files, as NAME/KEY, oldest first.
func (w *Workspace) MaskedSecrets() (all []string) {
	list := w.Annotations[v1alpha1.MaskedSecretsAnnotation]
	if w.Status.Clone != nil {
		list = w.Status.Clone.MaskedSecrets + "," + list
	}
	for secret := range strings.SplitSeq(list, ",") {
		if secret != "" && !slices.Contains(all, secret) {
			all = append(all, secret)
		}
	}
	return all
}

// JoinSecrets is the stored form of such a list. It drops the oldest of one that is too long.
func JoinSecrets(secrets []string) string {
	list := strings.Join(secrets, ",")
	if excess := len(list) - MaxValueBytes; excess > 0 {
		_, list, _ = strings.Cut(list[excess-1:], ",")
	}
	return list
}
