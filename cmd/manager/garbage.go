package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// limitGarbage has the collector run sooner as the heap grows. By default garbage may take as much as what
// is live, so a large cache would cost twice its size.
func limitGarbage(ctx context.Context) {
	const garbageBytes, leastPercent, defaultPercent = 32 << 20, 30, 100
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks, current := time.Tick(250*time.Millisecond), uint64(defaultPercent); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(live)
		if due := min(max(100*garbageBytes/(1+live[0].Value.Uint64()), leastPercent), defaultPercent); due != current {
			current = due
			debug.SetGCPercent(int(due))
		}
	}
}
