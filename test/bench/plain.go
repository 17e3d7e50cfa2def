package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const plainName = "CommandRun"

// plainClient is what anyone could write: it creates runs and reads their results from one watch.
type plainClient struct {
	bench *bench
	// ended is closed with the watch.
	ended chan struct{}

	mu      sync.Mutex
	waiting map[string]chan *v1alpha1.CommandRun
}

// newPlainClient opens a watch that lasts as long as ctx.
func (b *bench) newPlainClient(ctx context.Context) (*plainClient, error) {
	events, err := b.watch(ctx, &v1alpha1.CommandRunList{})
	if err != nil {
		return nil, err
	}
	p := &plainClient{bench: b, ended: make(chan struct{}), waiting: map[string]chan *v1alpha1.CommandRun{}}
	go p.deliver(events)
	return p, nil
}

func (p *plainClient) deliver(events watch.Interface) {
	defer close(p.ended)
	for event := range events.ResultChan() {
		if run, ok := event.Object.(*v1alpha1.CommandRun); ok && run.Finished() {
			p.mu.Lock()
			if result, ok := p.waiting[run.Name]; ok {
				delete(p.waiting, run.Name)
				result <- run
			}
			p.mu.Unlock()
		}
	}
}

// finish creates a run and returns it when it has ended, however that was.
func (p *plainClient) finish(ctx context.Context, spec v1alpha1.CommandRunSpec) (*v1alpha1.CommandRun, error) {
	run := &v1alpha1.CommandRun{ObjectMeta: p.bench.newMeta("run"), Spec: *spec.DeepCopy()}
	result := make(chan *v1alpha1.CommandRun, 1)
	p.mu.Lock()
	p.waiting[run.Name] = result
	p.mu.Unlock()
	if err := p.bench.objects.Create(ctx, run); err != nil {
		return nil, err
	}
	select {
	case finished := <-result:
		return finished, nil
	case <-p.ended:
		return nil, errors.Join(fmt.Errorf("the watch ended before %s did", run.Name), ctx.Err())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// complete is finish for a run that must succeed.
func (p *plainClient) complete(ctx context.Context, spec v1alpha1.CommandRunSpec) (*v1alpha1.CommandRun, error) {
	run, err := p.finish(ctx, spec)
	if err != nil {
		return nil, err
	}
	return run, expectVerdict(run, v1alpha1.ReasonCompleted)
}

// prints is a run that must succeed with this output.
func (p *plainClient) prints(spec v1alpha1.CommandRunSpec, want string) action {
	return func(ctx context.Context) error {
		run, err := p.finish(ctx, spec)
		if err != nil {
			return err
		}
		return expectResult(run, v1alpha1.ReasonCompleted, want)
	}
}
