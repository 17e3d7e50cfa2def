package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
)

const (
	execName        = "pods/exec"
	plugin          = "kubectl-cmdrun"
	pluginRunName   = "kubectl cmdrun run"
	kubectlExecName = "kubectl exec"
)

// command is ready to run, on this machine or in a pod.
type command func(ctx context.Context, stdin io.Reader, stdout io.Writer) error

func (c command) output(ctx context.Context) (string, error) {
	var stdout strings.Builder
	err := c(ctx, nil, &stdout)
	return stdout.String(), err
}

func (c command) succeeds(ctx context.Context) error { return c(ctx, nil, io.Discard) }

// prints must succeed with this output.
func (c command) prints(want string) action { return c.streams(repeated{text: want, times: 1}) }

// streams is prints for output too long to hold.
func (c command) streams(want repeated) action {
	return func(ctx context.Context) error {
		stdout := want
		if err := c(ctx, nil, &stdout); err != nil {
			return err
		}
		return stdout.expectAllWritten()
	}
}

// exec speaks SPDY, which spares the baseline the API server's translation from WebSocket.
func (c container) exec(argv []string) command {
	return func(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
		options := &corev1.PodExecOptions{Container: c.name, Command: argv, Stdin: stdin != nil, Stdout: true, Stderr: true}
		url := c.bench.core.CoreV1().RESTClient().Post().Namespace(c.bench.namespace).Resource("pods").Name(c.pod).
			SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
		executor, err := remotecommand.NewSPDYExecutor(c.bench.config, http.MethodPost, url)
		if err != nil {
			return err
		}
		var stderr strings.Builder
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
		return explain(err, argv, &stderr)
	}
}

// local is a program on this machine, whose time is that of the whole process.
func local(argv []string) command {
	return func(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
		var stderr strings.Builder
		process := exec.CommandContext(ctx, argv[0], argv[1:]...)
		process.Stdin, process.Stdout, process.Stderr = stdin, stdout, &stderr
		return explain(process.Run(), argv, &stderr)
	}
}

func explain(err error, argv []string, stderr fmt.Stringer) error {
	if err != nil {
		return fmt.Errorf("%.160s: %w: %.500s", strings.Join(argv, " "), err, stderr)
	}
	return nil
}

func (b *bench) kubectl(args ...string) command {
	return local(slices.Concat([]string{"kubectl", "--namespace", b.namespace}, args))
}

// cmdrun goes through kubectl, as a person types it, and so pays for kubectl's own start too.
func (b *bench) cmdrun(args ...string) command {
	return local(slices.Concat([]string{"kubectl", "cmdrun", "--namespace", b.namespace}, args))
}

func (w *workspace) kubectlExec(argv []string) command {
	return w.kubectl(slices.Concat([]string{"exec", w.container.pod, "--container", w.container.name, "--"}, argv)...)
}

func (w *workspace) pluginRun(argv []string, flags ...string) command {
	return w.cmdrun(slices.Concat([]string{"run", "--workspace", w.name}, flags, []string{"--"}, argv)...)
}
