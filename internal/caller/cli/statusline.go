package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/term"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
)

// redrawInterval is also how long a wait lasts before it is worth a word.
const redrawInterval = 250 * time.Millisecond

// printable escapes what a terminal would act on, and what would break a table.
func printable(text string) string {
	var safe strings.Builder
	for _, character := range text {
		if unicode.IsGraphic(character) {
			safe.WriteRune(character)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(character), "'"))
		}
	}
	return safe.String()
}

// statusLine is one line on a terminal that leaves no trace. Elsewhere it shows only a run's long wait, once.
type statusLine struct {
	errOut   io.Writer
	terminal *os.File

	mutex    sync.Mutex
	redraw   *time.Timer
	describe func() string
	drawn    int
	// midLine is set while output has left the cursor inside a line, which drawing would overwrite.
	midLine bool
	closed  bool
}

func newStatusLine(errOut io.Writer) *statusLine {
	line := &statusLine{errOut: errOut}
	line.mutex.Lock()
	defer line.mutex.Unlock()
	if file, _ := errOut.(*os.File); ifTerminal(file) != nil {
		line.terminal, line.redraw = file, time.AfterFunc(redrawInterval, line.draw)
	}
	return line
}

// longWait is when a wait begins to look like a hang.
const longWait = 20 * time.Second

func (l *statusLine) printOnce() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.closed && l.describe != nil {
		notifyTo(l.errOut, l.describe())
	}
}

// track shows what describe returns from now on, or nothing for nil.
func (l *statusLine) track(describe func() string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.describe = describe
}

func (l *statusLine) show(text string) { l.track(func() string { return text }) }

// showingPending shows what a run waits for until it starts.
func (l *statusLine) showingPending() client.Option {
	began := time.Now()
	if l.terminal == nil {
		time.AfterFunc(longWait, l.printOnce)
	}
	return client.OnUpdate(func(run *v1alpha1.CommandRun) {
		verdict := run.Verdict()
		switch {
		case run.Spec.Cancel:
		case verdict.Reason != v1alpha1.ReasonPending:
			l.track(nil)
		default:
			l.track(func() string {
				return strings.TrimSuffix(fmt.Sprintf("[%.0fs] Waiting to start: %s", time.Since(began).Seconds(), verdict.Message), ": ")
			})
		}
	})
}

func (l *statusLine) draw() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.closed {
		return
	}
	l.erase()
	l.redraw.Reset(redrawInterval)
	if l.describe == nil || l.midLine {
		return
	}
	text := []rune(printable(l.describe()))
	if width, _, err := term.GetSize(int(l.terminal.Fd())); err == nil && width > 4 && len(text) > width-3 {
		text = append(text[:width-4], '…')
	}
	l.drawn = len(text)
	_, _ = fmt.Fprint(l.terminal, "\r", string(text))
}

// erase uses no escape sequence, which an old Windows console would print.
func (l *statusLine) erase() {
	if l.drawn > 0 {
		_, _ = fmt.Fprint(l.terminal, "\r", strings.Repeat(" ", l.drawn+len("^C")), "\r")
		l.drawn = 0
	}
}

func (l *statusLine) close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.closed = true
	l.erase()
}

func (l *statusLine) endLine() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.midLine {
		l.midLine = false
		_, _ = fmt.Fprintln(l.terminal)
	}
}

// above returns a writer that makes way for what it writes.
func (l *statusLine) above(out io.Writer) io.Writer {
	if file, _ := out.(*os.File); l.terminal == nil || ifTerminal(file) == nil {
		return out
	}
	return erasingWriter{line: l, out: out}
}

type erasingWriter struct {
	line *statusLine
	out  io.Writer
}

func (w erasingWriter) Write(data []byte) (int, error) {
	w.line.mutex.Lock()
	defer w.line.mutex.Unlock()
	w.line.erase()
	if len(data) > 0 {
		w.line.midLine = data[len(data)-1] != '\n'
	}
	return w.out.Write(data)
}
