package objects

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
)

// Existent returns an object that a spec names, or what to wait for.
func Existent[T any, P Pointer[T]](ctx context.Context, reader client.Reader, kind string, name types.NamespacedName) (P, error) {
	object, err := Get[T, P](ctx, reader, name)
	if err == nil && object == nil {
		err = obstacle.Waiting(fmt.Sprintf("waiting for the %s %q, which does not exist", kind, name.Name))
	}
	return object, err
}

// Usable is Existent with RequireUsable.
func Usable[T any, P Pointer[T]](ctx context.Context, reader client.Reader, kind string, name types.NamespacedName) (P, error) {
	object, err := Existent[T, P](ctx, reader, kind, name)
	if err == nil {
		err = RequireUsable(kind, object)
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

// RequireUsable refuses an object unless its owner has opened it to runs. The manager can read objects that
// the run's creator cannot, and must not lend that right.
func RequireUsable(kind string, object client.Object) error {
	if object.GetLabels()[v1alpha1.UsableLabel] == "true" {
		return nil
	}
	return obstacle.Refused(fmt.Sprintf(
		"the %s %q is not open to runs; to open it to everyone who may create runs here: kubectl label -n %s %s %s %s=true",
		kind, object.GetName(), object.GetNamespace(), strings.ToLower(kind), object.GetName(), v1alpha1.UsableLabel))
}

// RequireRelease waits for a named object to be of the release that its user asks for, if that asks for one.
func RequireRelease(user client.Object, kind string, named client.Object) error {
	wanted, has := user.GetAnnotations()[v1alpha1.ReleaseAnnotation], named.GetAnnotations()[v1alpha1.ReleaseAnnotation]
	if wanted == "" || keptOf(v1alpha1.ReleaseAnnotation, wanted) == keptOf(v1alpha1.ReleaseAnnotation, has) {
		return nil
	}
	return obstacle.Waiting(fmt.Sprintf("waiting for the %s %q to have the annotation %s=%.100q: it has %.100q",
		kind, named.GetName(), v1alpha1.ReleaseAnnotation, wanted, has))
}

// Helm, Argo CD and Flux leave these annotations and labels on what they apply.
var releaseMarks = []string{"meta.helm.sh/release-name", "helm.sh/hook", "argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name"}

// ReleasePause is how long such a tool gets to apply the rest of a release.
const ReleasePause = 4 * time.Second

// AwaitRelease keeps a new object from using what the previous release left. Those tools apply custom kinds
// in the order of their names, and so a CommandRun before its PodTemplate.
func AwaitRelease(object client.Object, pause time.Duration, now time.Time) error {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	isMarked := slices.ContainsFunc(releaseMarks, func(key string) bool { return labels[key] != "" || annotations[key] != "" })
	if !isMarked || annotations[v1alpha1.ReleaseAnnotation] != "" || now.Sub(object.GetCreationTimestamp().Time) >= pause {
		return nil
	}
	return obstacle.Waiting("waiting a moment for the rest of its release to be applied")
}
