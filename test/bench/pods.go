package main

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// container is a running container to exec into.
type container struct {
	bench     *bench
	pod, name string
}

func podSpec(image string, argv []string) corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken:  new(false),
		Containers:                    []corev1.Container{{Name: "main", Image: image, Command: argv}},
	}
}

// newIdlePod starts the pod that someone without CommandRun would exec into.
func (b *bench) newIdlePod(ctx context.Context) (container, error) {
	pod := &corev1.Pod{ObjectMeta: b.newMeta("idle"), Spec: podSpec(busybox, []string{"sleep", "86400"})}
	if err := b.objects.Create(ctx, pod); err != nil {
		return container{}, err
	}
	return b.awaitRunning(ctx, pod)
}

func (b *bench) awaitRunning(ctx context.Context, pod *corev1.Pod) (container, error) {
	if err := b.awaitObject(ctx, pod, func() bool { return pod.Status.Phase == corev1.PodRunning }); err != nil {
		return container{}, err
	}
	return container{b, pod.Name, cmp.Or(runnerpod.ContainerName(pod), pod.Spec.Containers[0].Name)}, nil
}
