//go:build !unix

package cli

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// onResize polls, since Windows has no signal for it.
func onResize(check func()) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go wait.Until(check, 250*time.Millisecond, ctx.Done())
	return stop
}
