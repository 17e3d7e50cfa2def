package netpolicy

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Ensure makes or mends policies.
func Ensure(ctx context.Context, reader client.Reader, writer client.Writer, policies ...networkingv1.NetworkPolicy) error {
	for _, wanted := range policies {
		var current networkingv1.NetworkPolicy
		err := reader.Get(ctx, client.ObjectKeyFromObject(&wanted), &current)
		switch {
		case apierrors.IsNotFound(err):
			err = client.IgnoreAlreadyExists(writer.Create(ctx, &wanted))
		case err == nil && !equality.Semantic.DeepEqual(current.Spec, wanted.Spec):
			patch := client.MergeFrom(current.DeepCopy())
			current.Spec = wanted.Spec
			err = writer.Patch(ctx, &current, patch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
