package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
)

const execName = "pods/exec"

// container is a running container to exec into.
type container struct {
	bench     *bench
	pod, name string
}

func podSpec(image string, command []string) corev1.PodSpec {
	return corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(1)),
		AutomountServiceAccountToken:  new(false),
		Containers:                    []corev1.Container{{Name: "main", Image: image, Command: command}},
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
	return container{b, pod.Name, pod.Spec.Containers[0].Name}, nil
}

// exec speaks SPDY, which spares the baseline the API server's translation from WebSocket.
func (c container) exec(ctx context.Context, command []string, stdin io.Reader, stdout io.Writer) error {
	options := &corev1.PodExecOptions{Container: c.name, Command: command, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := c.bench.core.CoreV1().RESTClient().Post().Namespace(c.bench.namespace).Resource("pods").Name(c.pod).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutor(c.bench.config, http.MethodPost, url)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr}); err != nil {
		return fmt.Errorf("exec of %s: %w", command[0], err)
	}
	return expectText(stderr.String(), "")
}

func (c container) output(ctx context.Context, command []string) (string, error) {
	var stdout strings.Builder
	if err := c.exec(ctx, command, nil, &stdout); err != nil {
		return "", err
	}
	return stdout.String(), nil
}

// prints is an exec that must succeed with this output.
func (c container) prints(command []string, want string) action {
	return func(ctx context.Context) error {
		got, err := c.output(ctx, command)
		if err != nil {
			return err
		}
		return expectText(got, want)
	}
}
