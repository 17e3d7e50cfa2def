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
)

// Terminals and ports, beside kubectl's own.
var interactiveScenarios = []scenario{
	{"key-echo", 20, inWorkspace(debian, keyEcho)},
	{"port-forward", 20, inWorkspace(debian, forwardedRequests)},
}

// burst is how many keys or requests a round times.
const burst = 50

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
