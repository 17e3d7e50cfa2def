package cli

import (
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"
)

const (
	barCells = 24
	mebibyte = 1 << 20
)

// progressBar shows a transfer on the status line.
type progressBar struct {
	*statusLine
	done atomic.Int64
	// total is 0 when unknown.
	total atomic.Int64
}

func newProgressBar(errOut io.Writer, waiting string) *progressBar {
	bar := &progressBar{statusLine: newStatusLine(errOut)}
	bar.show(waiting)
	return bar
}

func (b *progressBar) add(bytes int) {
	if bytes > 0 && b.done.Add(int64(bytes)) == int64(bytes) {
		began := time.Now()
		b.track(func() string { return describeProgress(b.done.Load(), b.total.Load(), time.Since(began)) })
	}
}

func describeProgress(done, total int64, elapsed time.Duration) string {
	copied := float64(done) / mebibyte
	rate := copied / max(elapsed, time.Millisecond).Seconds()
	if total == 0 || done > total {
		return fmt.Sprintf("%.1f MiB  %.1f MiB/s", copied, rate)
	}
	filled := strings.Repeat("=", int(done*barCells/total))
	return fmt.Sprintf("[%-*s] %3d%%  %.1f of %.1f MiB  %.1f MiB/s", barCells, filled, done*100/total, copied, float64(total)/mebibyte, rate)
}
