package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/commandrun/commandrun/client"
)

// Pipes, beside kubectl's own.
var pipeScenarios = []scenario{
	{"pipe-in", 5, inWorkspace(debian, pipeIn)},
	{"pipe-out", 5, inWorkspace(debian, pipeOut)},
	{"pipe-both", 2, inWorkspace(debian, pipeBoth)},
	{"pipe-small", 30, inWorkspace(debian, pipeSmall)},
}

// corpusPerGiB is how many times the corpus goes into a gibibyte.
const corpusPerGiB = 64

func (c command) reading(input func() io.Reader) command {
	return func(ctx context.Context, _ io.Reader, stdout io.Writer) error { return c(ctx, input(), stdout) }
}

func (w *workspace) execArguments(flags string, argv []string) []string {
	return slices.Concat([]string{"exec", flags, w.container.pod, "--container", w.container.name, "--"}, argv)
}

// withInput compares the three ways to feed a command.
func (w *workspace) withInput(ctx context.Context, work string, goal target, argv []string, input func() io.Reader, output string) ([]comparison, error) {
	runs, err := client.New(w.config, w.namespace)
	if err != nil {
		return nil, err
	}
	defer runs.Close()
	var fromGo command = func(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
		_, err := runs.Run(ctx, w.spec(argv), client.WithInput(stdin), client.WithOutput(stdout, nil))
		return err
	}
	return w.compare(ctx, work, goal,
		timed(pluginRunName, w.pluginRun(argv).reading(input).prints(output)),
		timed(kubectlExecName, w.kubectl(w.execArguments("-i", argv)...).reading(input).prints(output)),
		timed(clientName, fromGo.reading(input).prints(output)))
}

func pipeIn(ctx context.Context, w *workspace) ([]comparison, error) {
	corpus, err := w.placeCorpus(ctx)
	if err != nil {
		return nil, err
	}
	input := repeated{text: corpus, times: corpusPerGiB}.reader
	checksum, err := local([]string{"cksum"}).reading(input).output(ctx)
	if err != nil {
		return nil, err
	}
	return w.withInput(ctx, "1 GiB through stdin", fasterBy(2), []string{"cksum"}, input, checksum)
}

func (r repeated) reader() io.Reader {
	var parts []io.Reader
	for range r.times {
		parts = append(parts, strings.NewReader(r.text))
	}
	return io.MultiReader(parts...)
}

// pausing stops for a second halfway, so that every buffer on the way fills.
type pausing struct {
	io.Writer
	left int64
}

func (p *pausing) Write(data []byte) (int, error) {
	if p.left > 0 && p.left <= int64(len(data)) {
		time.Sleep(time.Second)
	}
	p.left -= int64(len(data))
	return p.Writer.Write(data)
}

func pipeBoth(ctx context.Context, w *workspace) ([]comparison, error) {
	const work = "2 GiB through cat, with a pause"
	stream := repeated{text: newCorpus(), times: 2 * corpusPerGiB}
	through := func(cat command) action {
		return command(func(ctx context.Context, _ io.Reader, stdout io.Writer) error {
			return cat(ctx, stream.reader(), &pausing{stdout, stream.length() / 2})
		}).streams(stream)
	}
	results, err := w.compare(ctx, work, reportOnly,
		timed(pluginRunName, through(w.pluginRun([]string{"cat"}, "--timeout", "2m"))),
		timed(kubectlExecName, through(w.kubectl(w.execArguments("-i", []string{"cat"})...))))
	if err != nil {
		return nil, err
	}
	return w.withAgentMemory(ctx, work, attachedMemory, results)
}

func pipeSmall(ctx context.Context, w *workspace) ([]comparison, error) {
	return w.withInput(ctx, "a line through stdin", reportOnly, []string{"cat"}, func() io.Reader { return strings.NewReader(echoed) }, echoed)
}

func pipeOut(ctx context.Context, w *workspace) (all []comparison, _ error) {
	corpus, err := w.placeCorpus(ctx)
	if err != nil {
		return nil, err
	}
	printed := repeated{text: corpus, times: corpusPerGiB}
	for _, one := range []struct{ work, script string }{
		{"1 GiB through stdout", printCorpus(corpusPerGiB)},
		{"1 GiB through stdout, written 8 KiB at a time", strings.Repeat("dd bs=8K status=none <"+corpusPath+"\n", corpusPerGiB)},
	} {
		argv := shell(one.script)
		compared, err := w.compare(ctx, one.work, fasterBy(2),
			timed(pluginRunName, w.pluginRun(argv).streams(printed)), timed(kubectlExecName, w.kubectlExec(argv).streams(printed)))
		if all = append(all, compared...); err != nil {
			return all, err
		}
	}
	return all, nil
}
