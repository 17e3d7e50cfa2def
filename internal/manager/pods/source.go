package pods

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// +kubebuilder:rbac:groups=apps,resources=deployments;statefulsets;daemonsets,verbs=get
// +kubebuilder:rbac:groups=batch,resources=jobs;cronjobs,verbs=get

// readSource returns the template or the workload that a request names, or nil. Workloads are in no cache.
func readSource(ctx context.Context, reader client.Reader, owner client.Object, request runnerpod.Request) (*runnerpod.Source, error) {
	source := &runnerpod.Source{Kind: "PodTemplate", Name: string(request.Runner.PodTemplateName)}
	if workload := request.Workload; workload != nil {
		source.Kind, source.Name = string(workload.Kind), string(workload.Name)
	}
	if source.Name == "" {
		return nil, nil
	}
	read := sourceReader{reader: reader, owner: owner, source: source}
	var err error
	switch v1alpha1.WorkloadKind(source.Kind) {
	case v1alpha1.KindDeployment:
		err = fill(ctx, read, func(app *appsv1.Deployment) { source.Template = &app.Spec.Template })
	case v1alpha1.KindStatefulSet:
		err = fill(ctx, read, func(app *appsv1.StatefulSet) {
			source.Template, source.Claims = &app.Spec.Template, app.Spec.VolumeClaimTemplates
		})
	case v1alpha1.KindDaemonSet:
		err = fill(ctx, read, func(app *appsv1.DaemonSet) { source.Template = &app.Spec.Template })
	case v1alpha1.KindJob:
		err = fill(ctx, read, func(app *batchv1.Job) { source.Template = &app.Spec.Template })
	case v1alpha1.KindCronJob:
		err = fill(ctx, read, func(app *batchv1.CronJob) { source.Template = &app.Spec.JobTemplate.Spec.Template })
	default:
		err = fill(ctx, read, func(template *corev1.PodTemplate) { source.Template = &template.Template })
	}
	return source, err
}

type sourceReader struct {
	reader client.Reader
	owner  client.Object
	source *runnerpod.Source
}

func fill[T any, P objects.Pointer[T]](ctx context.Context, read sourceReader, take func(P)) error {
	object, err := objects.Existent[T, P](ctx, read.reader, read.source.Kind, objects.Sibling(read.owner, read.source.Name))
	if err != nil {
		return err
	}
	// An earlier release's version may lack the label too.
	if err := objects.RequireRelease(read.owner, read.source.Kind, object); err != nil {
		return err
	}
	take(object)
	return objects.RequireUsable(read.source.Kind, object)
}

// IsOutdated reports whether the template or workload of a pod has changed since the pod was made. One that is
// gone, closed or of another release by now takes nothing from a pod that exists.
func (p *Provisioner) IsOutdated(ctx context.Context, owner client.Object, request runnerpod.Request, pod *corev1.Pod) (bool, error) {
	if request.Workload == nil && request.Runner.PodTemplateName == "" {
		return false, nil
	}
	if !p.Budgets.Requests.Spend(owner.GetNamespace(), 1) {
		return false, budget.ErrRequests
	}
	source, err := readSource(ctx, p.Store.Live, owner, request)
	if !obstacle.IsOrNil(err) {
		return false, err
	}
	return err == nil && source.HasChangedSince(pod), nil
}
