package mcp

import (
	"context"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const progressInterval = 2 * time.Second

type activityKey struct{}

// reportProgress tells a caller that asked for it what a long call is doing, which also keeps the
// caller from timing out.
func reportProgress(ctx context.Context, request *sdk.CallToolRequest) (_ context.Context, stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return ctx, func() {}
	}
	var activity atomic.Pointer[string]
	activity.Store(new("Waiting for the workspace"))
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for began := time.Now(); ; {
			select {
			case <-stopped:
				return
			case <-time.After(progressInterval):
			}
			// A notification that is lost changes nothing about the call.
			_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
				ProgressToken: token, Progress: time.Since(began).Round(time.Second).Seconds(), Message: *activity.Load(),
			})
		}
	}()
	return context.WithValue(ctx, activityKey{}, &activity), func() { close(stopped); <-done }
}

func setActivity(ctx context.Context, message string) {
	if activity, ok := ctx.Value(activityKey{}).(*atomic.Pointer[string]); ok {
		activity.Store(&message)
	}
}
