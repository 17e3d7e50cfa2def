package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Short commands in a shared pod.
var workspaceScenarios = []scenario{
	{"workspace", 200, inWorkspace(busybox, workspaceEcho)},
	{"workspace-16", 5, inWorkspace(busybox, manyClients)},
	{"result-64k", 100, inWorkspace(busybox, largeResult)},
	{"background", 100, inWorkspace(busybox, backgroundChild)},
}

// workspace is a ready workspace. Baselines exec into its own pod.
type workspace struct {
	*bench
	name      string
	plain     *plainClient
	container container
}

type workspaceMeasure func(ctx context.Context, w *workspace) ([]comparison, error)

func inWorkspace(image string, measure workspaceMeasure) func(context.Context, *bench) ([]comparison, error) {
	return func(ctx context.Context, b *bench) ([]comparison, error) {
		w, err := b.newWorkspace(ctx, image)
		if err != nil {
			return nil, err
		}
		return measure(ctx, w)
	}
}

func (b *bench) newWorkspace(ctx context.Context, image string) (*workspace, error) {
	object := &v1alpha1.CommandWorkspace{ObjectMeta: b.newMeta("workspace"), Spec: v1alpha1.CommandWorkspaceSpec{Runner: v1alpha1.Runner{Image: image}}}
	if err := b.objects.Create(ctx, object); err != nil {
		return nil, err
	}
	err := b.awaitObject(ctx, object, func() bool { return meta.IsStatusConditionTrue(object.Status.Conditions, v1alpha1.ConditionReady) })
	if err != nil {
		return nil, err
	}
	w := &workspace{bench: b, name: object.Name}
	pod := &corev1.Pod{Namespace: b.namespace, Name: object.Status.PodName}
	if w.container, err = b.awaitRunning(ctx, pod); err != nil {
		return nil, err
	}
	w.plain, err = b.newPlainClient(ctx)
	return w, err
}

func (w *workspace) spec(argv []string) v1alpha1.CommandRunSpec {
	return v1alpha1.CommandRunSpec{WorkspaceName: v1alpha1.ObjectName(w.name), Command: argv}
}

func workspaceEcho(ctx context.Context, w *workspace) ([]comparison, error) {
	return w.besideExec(ctx, "echo, workspace", fasterBy(4), timed, echo, echoed)
}

func manyClients(ctx context.Context, w *workspace) ([]comparison, error) {
	sixteen := func(name string, do action) contender { return sustained(name, 16, 10, do) }
	return w.besideExec(ctx, "echo, workspace, 16 clients", fasterBy(5), sixteen, echo, echoed)
}

func largeResult(ctx context.Context, w *workspace) ([]comparison, error) {
	argv, output := seq(12_500)
	return w.besideExec(ctx, "64 KB result, workspace", reportOnly, timed, argv, output)
}

func (w *workspace) besideExec(
	ctx context.Context, work string, goal target, load func(string, action) contender, argv []string, output string,
) ([]comparison, error) {
	return w.compare(ctx, work, goal,
		load(plainName, w.plain.prints(w.spec(argv), output)),
		load(execName, w.container.exec(argv).prints(output)),
		load(floorName, w.floor.threeWrites(output)))
}

func backgroundChild(ctx context.Context, w *workspace) ([]comparison, error) {
	return w.compare(ctx, "a background child holds the pipe", addsUnder(50*time.Millisecond),
		timed("sleep 20 & echo ok", w.plain.prints(w.spec(shell("sleep 20 & echo ok")), echoed)),
		timed("echo ok", w.plain.prints(w.spec(shell("echo ok")), echoed)))
}
