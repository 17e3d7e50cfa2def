//go:build unix

package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// onResize calls check whenever the terminal's size may have changed, until stop is called.
func onResize(check func()) (stop func()) {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		for range changed {
			check()
		}
	}()
	return func() {
		signal.Stop(changed)
		close(changed)
	}
}
