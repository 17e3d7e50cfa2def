package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// watchLinger lets the next run reuse the watch of the last.
const watchLinger = 30 * time.Second

var errClosed = errors.New("the client was closed")

// watches are a client's shared watches, by label selector. One mutex guards them all.
type watches struct {
	mutex      sync.Mutex
	bySelector map[string]*sharedWatch
}

// sharedWatch follows the runs that one client made. It starts at its first run's version instead
// of listing, so its cost does not grow with the finished runs in the namespace.
type sharedWatch struct {
	owner    *watches
	selector string
	stop     context.CancelFunc
	idle     *time.Timer
	// position is the resource version up to which changes were passed on.
	position string
	// active has the unfinished runs seen, for a waiter that joins after its run's first changes.
	active  map[types.UID]*v1alpha1.CommandRun
	waiters map[types.UID][]*waiter
}

func isBefore(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order < 0
}

func selectorOf(run *v1alpha1.CommandRun) string {
	if id, ok := run.Labels[clientLabel]; ok {
		return clientLabel + "=" + id
	}
	return "!" + clientLabel
}

// join also reports whether w will get every change after run, or must read the run once.
func (all *watches) join(c *Client, run *v1alpha1.CommandRun, w *waiter) (leave func(), missedNothing bool) {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	shared := all.bySelector[selectorOf(run)]
	if shared == nil {
		shared = all.start(c, run)
	}
	shared.waiters[w.uid] = append(shared.waiters[w.uid], w)
	seen := shared.active[w.uid]
	if seen != nil {
		w.tell(seen, nil)
	}
	missedNothing = seen != nil || shared.position == run.ResourceVersion || isBefore(shared.position, run.ResourceVersion)
	return func() { shared.leave(w) }, missedNothing
}

func (all *watches) start(c *Client, first *v1alpha1.CommandRun) *sharedWatch {
	ctx, stop := context.WithCancel(context.Background())
	shared := &sharedWatch{
		owner: all, selector: selectorOf(first), stop: stop, position: first.ResourceVersion,
		active: map[types.UID]*v1alpha1.CommandRun{}, waiters: map[types.UID][]*waiter{},
	}
	shared.idle = time.AfterFunc(watchLinger, shared.endIfIdle)
	if all.bySelector == nil {
		all.bySelector = map[string]*sharedWatch{}
	}
	all.bySelector[shared.selector] = shared
	go func() {
		err := shared.follow(ctx, c)
		all.mutex.Lock()
		defer all.mutex.Unlock()
		shared.end(err)
	}()
	return shared
}

func (all *watches) closeAll() {
	all.mutex.Lock()
	defer all.mutex.Unlock()
	for _, shared := range all.bySelector {
		shared.end(errClosed)
	}
}

func (s *sharedWatch) leave(w *waiter) {
	s.owner.mutex.Lock()
	defer s.owner.mutex.Unlock()
	s.waiters[w.uid] = slices.DeleteFunc(s.waiters[w.uid], func(other *waiter) bool { return other == w })
	if len(s.waiters[w.uid]) == 0 {
		delete(s.waiters, w.uid)
	}
	s.idle.Reset(watchLinger)
}

func (s *sharedWatch) endIfIdle() {
	s.owner.mutex.Lock()
	defer s.owner.mutex.Unlock()
	if len(s.waiters) == 0 {
		s.end(errClosed)
	}
}

// end needs the mutex held.
func (s *sharedWatch) end(err error) {
	if s.owner.bySelector[s.selector] == s {
		delete(s.owner.bySelector, s.selector)
	}
	s.stop()
	s.idle.Stop()
	for _, w := range s.allWaiters() {
		w.tell(nil, err)
	}
}

func (s *sharedWatch) allWaiters() (all []*waiter) {
	for _, waiters := range s.waiters {
		all = append(all, waiters...)
	}
	return all
}

// follow is the only writer of position, so it reads it without the mutex.
func (s *sharedWatch) follow(ctx context.Context, c *Client) error {
	pace := attempts{patience: watchPatience}
	for expired := false; ; {
		var err error
		if expired {
			err = s.skipToNow(ctx, c)
		}
		if err == nil {
			query := url.Values{"labelSelector": {s.selector}, "resourceVersion": {s.position}, "allowWatchBookmarks": {"true"}}
			err = readEvents(ctx, c, runsResource, query, func(kind watch.EventType, run *v1alpha1.CommandRun) bool {
				pace.reset()
				s.deliver(kind, run)
				return true
			})
			expired = apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
		}
		mayRecover := apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || c.isTransient(err)
		if !mayRecover || !pace.wait(ctx) {
			return err
		}
	}
}

func (s *sharedWatch) deliver(kind watch.EventType, run *v1alpha1.CommandRun) {
	s.owner.mutex.Lock()
	defer s.owner.mutex.Unlock()
	s.position = run.ResourceVersion
	if kind == watch.Bookmark {
		return
	}
	var err error
	if kind == watch.Deleted {
		err = ErrDeleted
	}
	if err != nil || run.Finished() {
		delete(s.active, run.UID)
	} else {
		s.active[run.UID] = run
	}
	for _, w := range s.waiters[run.UID] {
		w.tell(run, err)
	}
}

// skipToNow recovers from a position that the API server has forgotten.
func (s *sharedWatch) skipToNow(ctx context.Context, c *Client) error {
	// No object has this name, so the answer is only the current version.
	nothing := target{resource: runsResource, query: url.Values{"fieldSelector": {"metadata.name=-"}}}
	list, err := exchange[v1alpha1.CommandRunList](ctx, c, http.MethodGet, nothing, nil)
	if err != nil {
		return err
	}
	s.owner.mutex.Lock()
	s.position = list.ResourceVersion
	clear(s.active)
	behind := s.allWaiters()
	s.owner.mutex.Unlock()
	for _, w := range behind {
		if err := c.refresh(ctx, w); err != nil {
			return err
		}
	}
	return nil
}
