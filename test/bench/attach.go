package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/creack/pty"

	"github.com/commandrun/commandrun/client"
)

// Pipes, terminals and ports, beside kubectl's own.
var attachScenarios = []scenario{
	{"pipe-in", 5, inWorkspace(debian, pipeIn)},
	{"pipe-out", 5, inWorkspace(debian, pipeOut)},
	{"pipe-both", 2, inWorkspace(debian, pipeBoth)},
	{"pipe-small", 30, inWorkspace(debian, pipeSmall)},
	{"key-echo", 10, inWorkspace(debian, keyEcho)},
	{"port-forward", 10, inWorkspace(debian, forwardedRequests)},
}

const (
	// corpusPerGiB is how many times the corpus goes into a gibibyte.
	corpusPerGiB = 64
	// burst is how many keys or requests a round times.
	burst = 50
)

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
	return w.withAgentMemory(ctx, work, results)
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

// inBackground starts kubectl on a terminal, until ctx ends, and returns what the first group of ready has matched.
func (b *bench) inBackground(ctx context.Context, ready *regexp.Regexp, args ...string) (terminal *os.File, match string, err error) {
	process := exec.CommandContext(ctx, "kubectl", append(args[:1:1], slices.Concat([]string{"--namespace", b.namespace}, args[1:])...)...)
	if terminal, err = pty.StartWithSize(process, &pty.Winsize{Cols: 80, Rows: 24}); err != nil {
		return nil, "", err
	}
	context.AfterFunc(ctx, func() { _, _ = process.Wait(), terminal.Close() })
	var shown strings.Builder
	for lines := bufio.NewScanner(terminal); lines.Scan(); shown.WriteString(lines.Text()) {
		if found := ready.FindStringSubmatch(lines.Text()); found != nil {
			return terminal, found[1], nil
		}
	}
	return nil, "", fmt.Errorf("kubectl %s has ended: %s", args[0], &shown)
}

// oneByOne times an action again and again, with a pause in between as a person would make.
func oneByOne(name string, do action) contender {
	return contender{name, seconds, func(ctx context.Context) (values []float64, _ error) {
		for range burst {
			time.Sleep(5 * time.Millisecond)
			start := time.Now()
			if err := do(ctx); err != nil {
				return nil, err
			}
			values = append(values, time.Since(start).Seconds())
		}
		return values, nil
	}}
}

func keyEcho(ctx context.Context, w *workspace) ([]comparison, error) {
	// The pause lets both go into raw mode, before which the echo would be the local terminal's. Only tr gives capitals.
	argv := shell("stty raw -echo; sleep 1; echo ready; exec stdbuf -o0 tr a-z A-Z")
	var contenders []contender
	for _, way := range []struct {
		name string
		args []string
	}{
		{pluginRunName + " -t", slices.Concat([]string{"cmdrun", "run", "--workspace", w.name, "--tty", "--"}, argv)},
		{kubectlExecName + " -it", w.execArguments("-it", argv)},
	} {
		terminal, _, err := w.inBackground(ctx, regexp.MustCompile("(ready)"), way.args...)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, oneByOne(way.name, func(context.Context) error {
			echo := make([]byte, 1)
			_, _ = terminal.WriteString("k")
			_, _ = terminal.Read(echo)
			return expectText(string(echo), "K")
		}))
	}
	return w.compare(ctx, "a key's echo", within(1), contenders...)
}

const webServer = `
from http.server import *
class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\n")
server = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
import os
os.fork() or server.serve_forever()`

func forwardedRequests(ctx context.Context, w *workspace) (all []comparison, _ error) {
	if err := w.pluginRun([]string{"python3", "-c", webServer}).succeeds(ctx); err != nil {
		return nil, err
	}
	listening := regexp.MustCompile(`Forwarding from (127\S+)`)
	_, ours, ourErr := w.inBackground(ctx, listening, "cmdrun", "port-forward", w.name, ":8000")
	_, theirs, theirErr := w.inBackground(ctx, listening, "port-forward", w.container.pod, ":8000")
	if err := errors.Join(ourErr, theirErr); err != nil {
		return nil, err
	}
	for _, work := range []string{"a forwarded request", "a forwarded request, on a new connection"} {
		web := &http.Client{Transport: &http.Transport{DisableKeepAlives: len(all) > 0}}
		compared, err := w.compare(ctx, work, within(1),
			oneByOne("kubectl cmdrun port-forward", fetches(web, ours)), oneByOne("kubectl port-forward", fetches(web, theirs)))
		if all = append(all, compared...); err != nil {
			return all, err
		}
	}
	return all, nil
}

func fetches(web *http.Client, address string) action {
	return func(context.Context) error {
		response, err := web.Get("http://" + address)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return errors.Join(err, expectText(string(body), echoed))
	}
}
