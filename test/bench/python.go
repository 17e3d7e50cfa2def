package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"k8s.io/client-go/discovery"

	"github.com/commandrun/commandrun/client"
)

// What the Python package costs.
var pythonScenarios = []scenario{
	{"python", 200, inWorkspace(busybox, withPython(pythonEcho))},
	{"python-200", 3, inWorkspace(busybox, withPython(pythonAtOnce))},
}

const pythonName = "Python package"

// interpreter runs python.py, which times itself.
type interpreter struct {
	in  io.Writer
	out io.Reader
}

func (i interpreter) contender(name, way string) contender {
	return contender{name, seconds, func(context.Context) ([]float64, error) {
		var took float64
		_, err := fmt.Fprintln(i.in, way)
		if err == nil {
			_, err = fmt.Fscanln(i.out, &took)
		}
		return []float64{took}, err
	}}
}

func withPython(measure func(context.Context, *workspace, interpreter, action) ([]comparison, error)) workspaceMeasure {
	return func(ctx context.Context, w *workspace) ([]comparison, error) {
		runs, err := client.New(w.config, w.namespace)
		if err != nil {
			return nil, err
		}
		defer runs.Close()
		program := exec.CommandContext(ctx, "bin/tools/venv-suites/bin/python", "test/bench/python.py", w.namespace, w.name, w.container.pod, w.container.name)
		program.Stderr = os.Stderr
		// These fail only for a program that has been started.
		in, _ := program.StdinPipe()
		out, _ := program.StdoutPipe()
		if err := program.Start(); err != nil {
			return nil, fmt.Errorf("this scenario needs the native node, whose programs can see this machine's Python: %w", err)
		}
		defer func() { _, _ = in.Close(), program.Wait() }()
		return measure(ctx, w, interpreter{in, out}, clientPrints(runs, w.spec(echo), echoed))
	}
}

func pythonEcho(ctx context.Context, w *workspace, python interpreter, fromGo action) ([]comparison, error) {
	all, err := w.inBlocks(ctx, python.contender(pythonName, "sync"), python.contender("kubernetes package's exec", "exec"), timed(clientName, fromGo))
	if err != nil {
		return nil, err
	}
	return []comparison{
		{work: "echo, Python", target: fasterBy(3), series: []series{all[0], all[1]}},
		{work: "echo, Python beside Go", target: within(1.25), series: []series{all[0], all[2]}},
	}, nil
}

func pythonAtOnce(ctx context.Context, w *workspace, python interpreter, fromGo action) ([]comparison, error) {
	before, err := w.watchesInNamespaces(ctx)
	if err != nil {
		return nil, err
	}
	many := python.contender(pythonName, "many")
	if _, err := many.round(ctx); err != nil {
		return nil, err
	}
	if after, err := w.watchesInNamespaces(ctx); err != nil || after != before+1 {
		return nil, errors.Join(fmt.Errorf("200 runs have opened %d watches, not one", after-before), err)
	}
	return w.compare(ctx, "200 at once on one watch, Python", reportOnly, many, timed(clientName, func(ctx context.Context) error {
		return concurrently(ctx, 200, func(ctx context.Context, _ int) error { return fromGo(ctx) })
	}))
}

var openWatches = regexp.MustCompile(`apiserver_longrunning_requests\{.*resource="commandruns",scope="namespace",.*verb="WATCH".*\} (\d+)`)

// watchesInNamespaces is the API server's own count.
func (w *workspace) watchesInNamespaces(ctx context.Context) (int, error) {
	server, err := discovery.NewDiscoveryClientForConfig(w.config)
	if err != nil {
		return 0, err
	}
	metrics, err := server.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if found := openWatches.FindSubmatch(metrics); found != nil {
		return strconv.Atoi(string(found[1]))
	}
	return 0, err
}
