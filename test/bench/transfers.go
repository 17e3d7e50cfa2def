package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// The streams API, beside kubectl's own ways to move bytes.
var transferScenarios = []scenario{
	{"first-byte", 30, inWorkspace(debian, firstByte)},
	{"log", 10, inWorkspace(debian, logThroughput)},
	{"cp-large", 5, inWorkspace(debian, copies("a 256 MiB file", "head -c 256M /dev/urandom >data"))},
	{"cp-small", 5, inWorkspace(debian, copies("3,000 small files", "mkdir data && head -c 3000K /dev/urandom | split -b 1K -a 3 - data/"))},
}

func firstByte(ctx context.Context, w *workspace) ([]comparison, error) {
	// The command goes on, so that the byte cannot come from its result.
	argv := shell("echo ok; sleep 0.5")
	return w.compare(ctx, "first live byte", within(1),
		untilFirstByte(pluginRunName, w.pluginRun(argv)), untilFirstByte(kubectlExecName, w.kubectlExec(argv)))
}

// arrival notes when it was first written to.
type arrival struct{ first time.Time }

func (a *arrival) Write(data []byte) (int, error) {
	if a.first.IsZero() {
		a.first = time.Now()
	}
	return len(data), nil
}

func untilFirstByte(name string, run command) contender {
	return contender{name, seconds, func(ctx context.Context) ([]float64, error) {
		var arrived arrival
		stdout := repeated{text: echoed, times: 1}
		start := time.Now()
		err := run(ctx, nil, io.MultiWriter(&arrived, &stdout))
		return []float64{arrived.first.Sub(start).Seconds()}, errors.Join(err, stdout.expectAllWritten())
	}}
}

// logThroughput stays within the 64 MiB that an agent keeps of a run.
func logThroughput(ctx context.Context, w *workspace) ([]comparison, error) {
	corpus, err := w.placeCorpus(ctx)
	if err != nil {
		return nil, err
	}
	argv, printed := shell(printCorpus(3)), repeated{text: corpus, times: 3}
	return w.compare(ctx, "48 MiB of live output", within(1),
		timed(pluginRunName, w.pluginRun(argv).streams(printed)), timed(kubectlExecName, w.kubectlExec(argv).streams(printed)))
}

// Scripts over `data`, a file or a directory, in the directory $0.
const (
	digestData  = `cd "$0" && find data -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum`
	consumeData = digestData + " && rm -r data"
)

func shellIn(directory, script string) []string { return append(shell(script), directory) }

// copies sends what script makes as `data` to the workspace, and fetches it back.
func copies(what, script string) workspaceMeasure {
	return func(ctx context.Context, w *workspace) ([]comparison, error) {
		directory, err := os.MkdirTemp("", "bench")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(directory)
		digest, err := local(shellIn(directory, fmt.Sprintf(`cd "$0" && %s && %s`, script, digestData))).output(ctx)
		if err != nil {
			return nil, err
		}
		here, ours, theirs := filepath.Join(directory, "data"), w.name+":/workspace/data", w.container.pod+":/workspace/data"
		compare := func(work string, check action, plugin, kubectl command) ([]comparison, error) {
			return w.compare(ctx, work, within(1),
				timed("kubectl cmdrun cp", plugin.succeeds).then(check), timed("kubectl cp", kubectl.succeeds).then(check))
		}

		arrived := w.container.exec(shellIn("/workspace", consumeData)).prints(digest)
		uploads, err := compare("upload "+what, arrived, w.cmdrun("cp", here, ours), w.kubectl("cp", here, theirs))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(w.cmdrun("cp", here, ours).succeeds(ctx), os.RemoveAll(here)); err != nil {
			return uploads, err
		}
		returned := local(shellIn(directory, consumeData)).prints(digest)
		downloads, err := compare("download "+what, returned, w.cmdrun("cp", ours, here), w.kubectl("cp", theirs, here))
		return append(uploads, downloads...), err
	}
}
