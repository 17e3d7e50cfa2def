package streams

import (
	"bytes"
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	registrationhelper "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	checkInterval = 3 * time.Second
	// unavailableLimit is longer than the API server takes to notice a new replica or certificate.
	unavailableLimit = 30 * time.Second
)

// newRetries spaces the registrations that follow a withdrawal. The API server may reach a pod and still
// not reach the Service, and each attempt blocks deletions again.
func newRetries() wait.Backoff {
	return wait.Backoff{Duration: 10 * time.Second, Factor: 4, Steps: 6, Cap: time.Hour}
}

// registration keeps the APIService for as long as the API server can use it. While one is unavailable,
// Kubernetes finishes deleting no namespace. The chart does not hold it, or a GitOps tool would put it
// back. Every replica does this work.
type registration struct {
	options     Options
	certificate *servingCertificate
	// reachable has the API server call this replica.
	reachable func(context.Context) error

	// problem is set while the APIService is absent for being unavailable.
	problem atomic.Pointer[string]
	// unavailable is the last cause, and is kept from unavailableSince until the APIService is available.
	unavailable      string
	unavailableSince time.Time
	retries          wait.Backoff
	retryAt          time.Time
}

func (r *registration) maintain(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := r.check(ctx)
		if isLostRace(err) {
			err = r.check(ctx)
		}
		if err != nil && !isLostRace(err) && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot maintain the APIService")
		}
	}, checkInterval)
}

func isLostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

func (r *registration) check(ctx context.Context) error {
	// Read before the Secret, so that the write fails if another replica has published a newer bundle.
	service := &registrationv1.APIService{Name: streamapi.APIServiceName}
	if err := r.options.Live.Get(ctx, client.ObjectKeyFromObject(service), service); client.IgnoreNotFound(err) != nil {
		return err
	}
	certificate, bundle, err := r.certificate.renew(ctx)
	if err != nil {
		return err
	}
	if service.ResourceVersion == "" {
		err = r.register(ctx, service, bundle)
	} else {
		err = r.review(ctx, service, bundle)
	}
	if err == nil {
		r.certificate.current.Store(certificate)
	}
	return err
}

func (r *registration) register(ctx context.Context, service *registrationv1.APIService, bundle []byte) error {
	now := r.certificate.now()
	if !r.unavailableSince.IsZero() {
		r.unavailableSince, r.retryAt = time.Time{}, now.Add(r.retries.Step())
		r.setProblem(ctx, r.unavailable)
	}
	if r.problem.Load() != nil && (now.Before(r.retryAt) || r.reachable(ctx) != nil) {
		return nil //nolint:nilerr // That is the problem which has been reported.
	}
	return r.publish(ctx, service, bundle)
}

func (r *registration) review(ctx context.Context, service *registrationv1.APIService, bundle []byte) error {
	r.setProblem(ctx, "")
	now := r.certificate.now()
	switch available := registrationhelper.GetAPIServiceConditionByType(service, registrationv1.Available); {
	case available == nil:
	case available.Status == registrationv1.ConditionTrue:
		r.unavailableSince, r.retries = time.Time{}, newRetries()
	case r.unavailableSince.IsZero():
		r.unavailableSince, r.unavailable = now, available.Reason+": "+available.Message
	case now.Sub(r.unavailableSince) >= unavailableLimit:
		r.unavailable = available.Reason + ": " + available.Message
		return client.IgnoreNotFound(r.options.Writer.Delete(ctx, service, client.Preconditions{UID: &service.UID, ResourceVersion: &service.ResourceVersion}))
	}
	if bytes.Equal(service.Spec.CABundle, bundle) && len(service.OwnerReferences) > 0 {
		return nil
	}
	return r.publish(ctx, service, bundle)
}

// publish creates the APIService by applying it, the only way of creating that RBAC can limit to one name.
// Its owner is the chart's ClusterRole for it, so that it goes with an uninstall.
func (r *registration) publish(ctx context.Context, service *registrationv1.APIService, bundle []byte) error {
	var role rbacv1.ClusterRole
	if err := r.options.Live.Get(ctx, client.ObjectKey{Name: r.options.ServiceName}, &role); err != nil {
		return err
	}
	service.SetGroupVersionKind(registrationv1.SchemeGroupVersion.WithKind("APIService"))
	service.OwnerReferences = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}}
	service.ManagedFields = nil
	service.Spec = registrationv1.APIServiceSpec{
		Group: streamapi.Group, Version: streamapi.Version, GroupPriorityMinimum: 100, VersionPriority: 10, CABundle: bundle,
		Service: &registrationv1.ServiceReference{Namespace: r.options.Namespace, Name: r.options.ServiceName, Port: new(int32(443))},
	}
	encoded, err := json.Marshal(service)
	if err != nil {
		return err
	}
	return r.options.Writer.Patch(ctx, service, client.RawPatch(types.ApplyPatchType, encoded), client.FieldOwner("commandrun"), client.ForceOwnership)
}

func (r *registration) setProblem(ctx context.Context, problem string) {
	switch was := r.problem.Load(); {
	case problem != "":
		r.problem.Store(&problem)
		metrics.StreamsWithdrawn.Set(1)
		log.FromContext(ctx).Info("Withdrew the streams API, which the API server cannot reach", "cause", problem)
	case was != nil:
		r.problem.Store(nil)
		metrics.StreamsWithdrawn.Set(0)
		log.FromContext(ctx).Info("Registered the streams API again")
	}
}
