package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// action does a piece of work once, and fails unless its output is right.
type action func(ctx context.Context) error

// contender is one way to do a scenario's work. A round gives one value or several, in unit.
type contender struct {
	name  string
	unit  unit
	round func(ctx context.Context) ([]float64, error)
}

func timed(name string, do action) contender { return atOnce(name, 1, do) }

// atOnce starts the action count times together, and takes the time of each.
func atOnce(name string, count int, do action) contender {
	return contender{name, seconds, func(ctx context.Context) ([]float64, error) {
		values := make([]float64, count)
		return values, concurrently(ctx, count, func(ctx context.Context, i int) error {
			start := time.Now()
			err := do(ctx)
			values[i] = time.Since(start).Seconds()
			return err
		})
	}}
}

// sustained has several clients repeat the action, and takes the time per action overall.
func sustained(name string, clients, repeats int, do action) contender {
	return contender{name, secondsPerAction, func(ctx context.Context) ([]float64, error) {
		start := time.Now()
		err := concurrently(ctx, clients, func(ctx context.Context, _ int) error {
			for range repeats {
				if err := do(ctx); err != nil {
					return err
				}
			}
			return nil
		})
		return []float64{time.Since(start).Seconds() / float64(clients*repeats)}, err
	}}
}

// then adds untimed work after every round.
func (c contender) then(after action) contender {
	return contender{c.name, c.unit, func(ctx context.Context) ([]float64, error) {
		values, err := c.round(ctx)
		if err != nil {
			return nil, err
		}
		return values, after(ctx)
	}}
}

const (
	// pause keeps the tail of one contender's work out of the next one's time.
	pause        = 20 * time.Millisecond
	roundTimeout = 2 * time.Minute
)

// interleave gives the contenders a round each in random order, again and again, so that a drift in
// the machine's speed falls on all alike. A first round warms connections and is not counted.
func (b *bench) interleave(ctx context.Context, contenders ...contender) ([]series, error) {
	all := make([]series, len(contenders))
	for i, c := range contenders {
		all[i] = series{name: c.name, unit: c.unit}
	}
	for round := range 1 + b.samples {
		for _, i := range rand.Perm(len(contenders)) {
			time.Sleep(pause)
			limited, cancel := context.WithTimeout(ctx, roundTimeout)
			values, err := contenders[i].round(limited)
			cancel()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			if round > 0 {
				all[i].values = append(all[i].values, values...)
			}
		}
	}
	return all, nil
}

// compare holds the first contender to the target, against the second. Any others are for reference.
func (b *bench) compare(ctx context.Context, work string, goal target, contenders ...contender) ([]comparison, error) {
	all, err := b.interleave(ctx, contenders...)
	if err != nil {
		return nil, err
	}
	return []comparison{{work: work, target: goal, series: all}}, nil
}

func concurrently(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range count {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}
