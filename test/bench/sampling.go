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

// after lets the cluster rest before every round.
func (c contender) after(rest time.Duration) contender {
	return contender{c.name, c.unit, func(ctx context.Context) ([]float64, error) {
		time.Sleep(rest)
		return c.round(ctx)
	}}
}

const (
	// pause keeps the tail of one contender's work out of the next one's time.
	pause        = 20 * time.Millisecond
	roundTimeout = 2 * time.Minute
)

// blocks is how often each contender has its turn.
const blocks = 5

// inBlocks has each contender do its rounds back to back, as its users would: pods/exec is a third slower
// between other work. The blocks take turns in random order, so that a drift in the machine's speed falls on
// all alike.
func (b *bench) inBlocks(ctx context.Context, contenders ...contender) ([]series, error) {
	all := make([]series, len(contenders))
	for i, c := range contenders {
		all[i] = series{name: c.name, unit: c.unit}
	}
	// The first block is one round, which warms connections and is not counted.
	for block := range 1 + blocks {
		rounds := 1
		if block > 0 {
			rounds = b.samples*block/blocks - b.samples*(block-1)/blocks
		}
		for _, i := range rand.Perm(len(contenders)) {
			time.Sleep(pause)
			values, err := contenders[i].repeat(ctx, rounds)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			if block > 0 {
				all[i].values = append(all[i].values, values...)
			}
		}
	}
	return all, nil
}

func (c contender) repeat(ctx context.Context, rounds int) (all []float64, _ error) {
	for range rounds {
		limited, cancel := context.WithTimeout(ctx, roundTimeout)
		values, err := c.round(limited)
		cancel()
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
}

// backToBack makes a round of several, for a baseline whose contender has few rounds.
func (c contender) backToBack(rounds int) contender {
	return contender{c.name, c.unit, func(ctx context.Context) ([]float64, error) { return c.repeat(ctx, rounds) }}
}

// compare holds the first contender to the target, against the second. Any others are for reference.
func (b *bench) compare(ctx context.Context, work string, goal target, contenders ...contender) ([]comparison, error) {
	all, err := b.inBlocks(ctx, contenders...)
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
