// Package line shares out the places in pools and workspaces, oldest first.
//
// It is only the leader's memory, rebuilt as objects are reconciled. Exclusiveness does not rest on it
// but on the agent, which takes one owner.
package line

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// Seats counts how many parties hold a place in each pod.
type Seats map[string]int

type ticket struct {
	party   objects.Ref
	host    objects.Ref
	uid     types.UID
	created time.Time
	// version breaks ties, because a creation time has only whole seconds.
	version string
	// pod is empty while the party waits.
	pod string
	// unannounced is set until the host has been told that the party waits.
	unannounced bool
}

type line struct {
	waiting []*ticket
	seats   Seats
}

// Lines is the line of every host.
type Lines struct {
	// wake tells a party that it has come to the front, or a host that its line has changed.
	wake func(objects.Ref)

	mutex   sync.Mutex
	lines   map[objects.Ref]*line
	tickets map[objects.Ref]*ticket
}

// New returns empty lines. wake must not block.
func New(wake func(objects.Ref)) *Lines {
	return &Lines{wake: wake, lines: map[objects.Ref]*line{}, tickets: map[objects.Ref]*ticket{}}
}

// Take puts the object in the host's line. Once no older one waits, choose picks a pod for it, given
// the seats that others hold and the pod that it got last time, if any. Take returns the chosen pod, or
// nothing while the object must wait.
func (l *Lines) Take(host objects.Ref, role runnerpod.Role, object metav1.Object, choose func(seats Seats, previous string) string) string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	own, joined := l.ticketFor(host, role, object)
	queue := l.lines[host]
	previous, hadSeat := own.pod, own.pod != ""
	if hadSeat {
		queue.remove(own)
		queue.enqueue(own)
	}
	if hadSeat || queue.waiting[0] == own {
		if pod := choose(queue.seats, previous); pod != "" {
			l.seat(own, pod)
			return pod
		}
	}
	if joined || hadSeat || own.unannounced {
		own.unannounced = false
		l.wake(host)
	}
	return ""
}

// Join puts the object in the host's line, and reports whether Take would let it choose.
func (l *Lines) Join(host objects.Ref, role runnerpod.Role, object metav1.Object) (isNext bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	own, joined := l.ticketFor(host, role, object)
	isNext = own.pod != "" || l.lines[host].waiting[0] == own
	// One that is next may be seated at once, which the host need not hear of.
	if own.unannounced = own.unannounced || joined; own.unannounced && !isNext {
		own.unannounced = false
		l.wake(host)
	}
	return isNext
}

// Hold records a seat that the object already has.
func (l *Lines) Hold(host objects.Ref, role runnerpod.Role, object metav1.Object, pod string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if own, _ := l.ticketFor(host, role, object); own.pod != pod {
		l.seat(own, pod)
	}
}

// Leave gives up a party's place in line, or its seat.
func (l *Lines) Leave(party objects.Ref) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.leave(party)
}

// Advance lets the front of a host's line try again.
func (l *Lines) Advance(host objects.Ref) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.advance(host)
}

// Demand returns how many wait for a host, and the seats that are held in it.
func (l *Lines) Demand(host objects.Ref) (waiting int, seats Seats) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if queue := l.lines[host]; queue != nil {
		return len(queue.waiting), maps.Clone(queue.seats)
	}
	return 0, nil
}

func (l *Lines) ticketFor(host objects.Ref, role runnerpod.Role, object metav1.Object) (own *ticket, joined bool) {
	party := objects.NewRef(role, object.GetNamespace(), object.GetName())
	if own = l.tickets[party]; own != nil && own.uid == object.GetUID() {
		return own, false
	}
	l.leave(party)
	own = &ticket{party: party, host: host, uid: object.GetUID(), created: object.GetCreationTimestamp().Time, version: object.GetResourceVersion()}
	l.tickets[party] = own
	if l.lines[host] == nil {
		l.lines[host] = &line{seats: Seats{}}
	}
	l.lines[host].enqueue(own)
	return own, true
}

func (l *Lines) seat(own *ticket, pod string) {
	queue := l.lines[own.host]
	queue.remove(own)
	own.pod = pod
	queue.seats[pod]++
	l.advance(own.host)
}

func (l *Lines) leave(party objects.Ref) {
	own := l.tickets[party]
	if own == nil {
		return
	}
	queue := l.lines[own.host]
	// A pool counts its seats and its line; a workspace is not disturbed for every run.
	if own.host.Role == runnerpod.RolePool {
		l.wake(own.host)
	}
	queue.remove(own)
	delete(l.tickets, party)
	if len(queue.waiting)+len(queue.seats) == 0 {
		delete(l.lines, own.host)
	}
	l.advance(own.host)
}

func (l *Lines) advance(host objects.Ref) {
	if queue := l.lines[host]; queue != nil && len(queue.waiting) > 0 {
		l.wake(queue.waiting[0].party)
	}
}

func (q *line) enqueue(own *ticket) {
	place, _ := slices.BinarySearchFunc(q.waiting, own, compareAge)
	q.waiting = slices.Insert(q.waiting, place, own)
}

func (q *line) remove(own *ticket) {
	if own.pod == "" {
		place := slices.Index(q.waiting, own)
		q.waiting = slices.Delete(q.waiting, place, place+1)
		return
	}
	if q.seats[own.pod]--; q.seats[own.pod] == 0 {
		delete(q.seats, own.pod)
	}
	own.pod = ""
}

func compareAge(a, b *ticket) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(len(a.version), len(b.version)), cmp.Compare(a.version, b.version))
}
