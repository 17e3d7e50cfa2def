package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/images"
)

// Runs that have a pod to themselves.
var startScenarios = []scenario{
	{"new-pod", 40, func(ctx context.Context, b *bench) ([]comparison, error) {
		return newPod(ctx, b, "echo, new pod", fasterBy(4), busybox, nil)
	}},
	{"workload", 15, fromWorkload},
	{"large-image", 7, func(ctx context.Context, b *bench) ([]comparison, error) {
		return newPod(ctx, b, "echo, new pod with 500 MB in /workspace", target{}, images.Large, nil)
	}},
	{"pool", 30, func(ctx context.Context, b *bench) ([]comparison, error) {
		return warmPods(ctx, b, "echo, unused warm pod after 2 s at rest", 1, fasterBy(2.5))
	}},
	{"pool-burst", 5, func(ctx context.Context, b *bench) ([]comparison, error) {
		return warmPods(ctx, b, "20 at once, pool of 20", 20, within(3.5))
	}},
}

func fromWorkload(ctx context.Context, b *bench) ([]comparison, error) {
	labels := map[string]string{v1alpha1.UsableLabel: "true"}
	app := &appsv1.Deployment{ObjectMeta: b.newMeta("app"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: podSpec(busybox, echo).Containers}},
	}}
	app.Labels = labels
	if err := b.objects.Create(ctx, app); err != nil {
		return nil, err
	}
	return newPod(ctx, b, "echo, from a Deployment", fasterBy(2), busybox, &v1alpha1.Workload{Kind: v1alpha1.KindDeployment, Name: v1alpha1.ObjectName(app.Name)})
}

func newPod(ctx context.Context, b *bench, work string, goal target, image string, workload *v1alpha1.Workload) ([]comparison, error) {
	plain, err := b.newPlainClient(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := b.watch(ctx, &batchv1.JobList{})
	if err != nil {
		return nil, err
	}
	defer jobs.Stop()
	// The kubelet looks at its containers once a second: starts in step with it would all be lucky,
	// or all unlucky.
	space := func(ctx context.Context) error {
		err := b.emptyNamespace(ctx)
		time.Sleep(rand.N(time.Second))
		return err
	}
	spec := v1alpha1.CommandRunSpec{Image: image, Command: echo}
	if workload != nil {
		spec.Image, spec.Workload = "", workload
	}
	return b.compare(ctx, work, goal,
		timed(plainName, plain.prints(spec, echoed)).then(space),
		timed("Job + logs", func(ctx context.Context) error { return b.echoInJob(ctx, jobs, image) }).then(space))
}

func (b *bench) echoInJob(ctx context.Context, jobs watch.Interface, image string) error {
	job := &batchv1.Job{ObjectMeta: b.newMeta("job"), Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(0)),
		Template:     corev1.PodTemplateSpec{Spec: podSpec(image, echo)},
	}}
	if err := b.objects.Create(ctx, job); err != nil {
		return err
	}
	if err := awaitSuccess(jobs, job.Name); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := b.objects.List(ctx, &pods, client.InNamespace(b.namespace), client.MatchingLabels{batchv1.JobNameLabel: job.Name}); err != nil {
		return err
	}
	if len(pods.Items) != 1 {
		return fmt.Errorf("%s has %d pods", job.Name, len(pods.Items))
	}
	logs, err := b.core.CoreV1().Pods(b.namespace).GetLogs(pods.Items[0].Name, &corev1.PodLogOptions{}).DoRaw(ctx)
	return errors.Join(err, expectText(string(logs), echoed))
}

func awaitSuccess(jobs watch.Interface, name string) error {
	for event := range jobs.ResultChan() {
		job, ok := event.Object.(*batchv1.Job)
		switch {
		case !ok || job.Name != name:
		case job.Status.Succeeded > 0:
			return nil
		case job.Status.Failed > 0:
			return fmt.Errorf("%s failed", name)
		}
	}
	return fmt.Errorf("the watch ended before %s did", name)
}

// warmPods empties a full pool at once, beside a single exec.
func warmPods(ctx context.Context, b *bench, work string, size int, goal target) ([]comparison, error) {
	plain, err := b.newPlainClient(ctx)
	if err != nil {
		return nil, err
	}
	idle, err := b.newIdlePod(ctx)
	if err != nil {
		return nil, err
	}
	pool := &warmPool{bench: b, size: size, object: &v1alpha1.CommandPool{
		ObjectMeta: b.newMeta("pool"),
		Spec:       v1alpha1.CommandPoolSpec{Runner: v1alpha1.Runner{Image: busybox}, Replicas: new(int32(size))},
	}, others: []string{idle.pod}}
	if err := b.objects.Create(ctx, pool.object); err != nil {
		return nil, err
	}
	if err := pool.awaitFresh(ctx); err != nil {
		return nil, err
	}
	spec := v1alpha1.CommandRunSpec{PoolName: v1alpha1.ObjectName(pool.object.Name), Command: echo}
	return b.compare(ctx, work, goal,
		atOnce(plainName, size, plain.prints(spec, echoed)).then(pool.awaitFresh).after(2*time.Second),
		timed("one "+execName, idle.exec(echo).prints(echoed)).backToBack(10),
		atOnce(floorName, size, b.floor.threeWrites(echoed)))
}

// warmPool is a pool of which every round uses every pod.
type warmPool struct {
	bench  *bench
	object *v1alpha1.CommandPool
	size   int
	// others are the namespace's pods outside the pool, and used are the last round's.
	others, used []string
}

// awaitFresh waits until the used pods are gone and their replacements run, so that the node is quiet.
// The pool's status alone could be from before the round.
func (p *warmPool) awaitFresh(ctx context.Context) error {
	var fresh []string
	err := p.bench.awaitPods(ctx, "the pool to refill", func(pods []corev1.Pod) bool {
		fresh = nil
		for _, pod := range pods {
			if pod.Status.Phase != corev1.PodRunning || slices.Contains(p.used, pod.Name) {
				return false
			}
			if !slices.Contains(p.others, pod.Name) {
				fresh = append(fresh, pod.Name)
			}
		}
		return len(fresh) == p.size
	})
	if err != nil {
		return err
	}
	p.used = fresh
	return p.bench.awaitObject(ctx, p.object, func() bool { return int(p.object.Status.ReadyReplicas) == p.size })
}
