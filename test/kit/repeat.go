package kit

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
)

// RepeatDuring calls step at least once, and again after each pause for as long as do takes.
func RepeatDuring(do func(), pause time.Duration, step func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer GinkgoRecover()
		do()
	}()
	for {
		step()
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
	}
}
