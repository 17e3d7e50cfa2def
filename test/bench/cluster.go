package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	busybox = "busybox:1.35"
	debian  = "debian:12"
)

// bench is a namespace of its own, and the clients that reach it.
type bench struct {
	config    *rest.Config
	objects   client.WithWatch
	core      kubernetes.Interface
	namespace string
	// samples is the number of rounds of the scenario under way.
	samples int

	floor  *floor
	serial atomic.Int64
}

func connect(ctx context.Context) (*bench, error) {
	b := &bench{}
	var err error
	if b.config, err = config.GetConfig(); err != nil {
		return nil, err
	}
	b.config.QPS = -1
	if err := v1alpha1.AddToScheme(scheme.Scheme); err != nil {
		return nil, err
	}
	if b.objects, err = client.NewWithWatch(b.config, client.Options{}); err != nil {
		return nil, err
	}
	if b.core, err = kubernetes.NewForConfig(b.config); err != nil {
		return nil, err
	}
	namespace := &corev1.Namespace{GenerateName: "bench-"}
	if err := b.objects.Create(ctx, namespace); err != nil {
		return nil, err
	}
	b.namespace = namespace.Name
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.close(context.WithoutCancel(ctx)))
	}
	return b, nil
}

func (b *bench) prepare(ctx context.Context) (err error) {
	if b.floor, err = newFloor(b); err != nil {
		return err
	}
	if err := b.floor.define(ctx); err != nil {
		return err
	}
	account := &corev1.ServiceAccount{Namespace: b.namespace, Name: "default"}
	return b.awaitObject(ctx, account, func() bool { return true })
}

func (b *bench) close(ctx context.Context) error {
	err := b.objects.Delete(ctx, &corev1.Namespace{Name: b.namespace})
	if b.floor != nil {
		err = errors.Join(err, b.floor.undefine(ctx))
	}
	return err
}

// newMeta returns a name that this run has not used.
func (b *bench) newMeta(prefix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: b.namespace, Name: prefix + "-" + strconv.FormatInt(b.serial.Add(1), 10)}
}

// emptyNamespace waits for the pods to go, so that their removal does not slow the next scenario.
func (b *bench) emptyNamespace(ctx context.Context) error {
	kinds := []client.Object{&v1alpha1.CommandRun{}, &v1alpha1.CommandWorkspace{}, &v1alpha1.CommandPool{}, &batchv1.Job{}, &corev1.Pod{}}
	for _, kind := range kinds {
		err := b.objects.DeleteAllOf(ctx, kind, client.InNamespace(b.namespace), client.PropagationPolicy(metav1.DeletePropagationBackground))
		if err != nil {
			return err
		}
	}
	return b.awaitPods(ctx, "the pods to go", func(pods []corev1.Pod) bool { return len(pods) == 0 })
}

// watch follows the namespace's objects of list's kind from now until ctx ends, through dropped
// connections.
func (b *bench) watch(ctx context.Context, list client.ObjectList) (watch.Interface, error) {
	if err := b.objects.List(ctx, list, client.InNamespace(b.namespace)); err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return b.objects.Watch(ctx, list, &client.ListOptions{Namespace: b.namespace, Raw: &options})
		},
	})
}

// awaitObject reads object again and again, until it exists and is ready.
func (b *bench) awaitObject(ctx context.Context, object client.Object, ready func() bool) error {
	return await(ctx, fmt.Sprintf("%T %s", object, object.GetName()), func(ctx context.Context) (bool, error) {
		err := b.objects.Get(ctx, client.ObjectKeyFromObject(object), object)
		return err == nil && ready(), client.IgnoreNotFound(err)
	})
}

func (b *bench) awaitPods(ctx context.Context, what string, done func([]corev1.Pod) bool) error {
	return await(ctx, what, func(ctx context.Context) (bool, error) {
		var pods corev1.PodList
		err := b.objects.List(ctx, &pods, client.InNamespace(b.namespace))
		return err == nil && done(pods.Items), err
	})
}

// await polls, and so is for set-up only: never for anything that is timed.
func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 3*time.Minute, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
