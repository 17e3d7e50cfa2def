// Package line shares out the places in pools and workspaces, oldest first.
//
// It is only the leader's memory, rebuilt as objects are reconciled. Exclusiveness does not rest on it
// but on the agent, which takes one claim.
package line

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// Party is a run, a pool or a workspace. Runs and workspaces stand in the lines of pools and workspaces.
type Party struct {
	Role runnerpod.Role
	types.NamespacedName
}

// Seats counts how many parties hold a place in each pod.
type Seats map[string]int

type ticket struct {
	party   Party
	host    Party
	uid     types.UID
	created time.Time
	// version breaks ties, because a creation time has only whole seconds.
	version string
	// pod is empty while the party waits.
	pod string
}

type line struct {
	waiting []*ticket
	seats   Seats
}

// Lines is the line of every host.
type Lines struct {
	// wake tells a party that it has come to the front, or a host that its line has changed.
	wake func(Party)

	mutex   sync.Mutex
	lines   map[Party]*line
	tickets map[Party]*ticket
}

// New returns empty lines. wake must not block.
func New(wake func(Party)) *Lines {
	return &Lines{wake: wake, lines: map[Party]*line{}, tickets: map[Party]*ticket{}}
}

// Take puts the object in the host's line. Once no older one waits, choose picks a pod for it, given
// the seats that others hold and the pod that it got last time, if any. Take returns the chosen pod, or
// nothing while the object must wait.
func (l *Lines) Take(host Party, role runnerpod.Role, object metav1.Object, choose func(seats Seats, previous string) string) string {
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
	if joined || hadSeat {
		l.wake(host)
	}
	return ""
}

// Hold records a seat that the object already has.
func (l *Lines) Hold(host Party, role runnerpod.Role, object metav1.Object, pod string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if own, _ := l.ticketFor(host, role, object); own.pod != pod {
		l.seat(own, pod)
	}
}

// Leave gives up a party's place in line, or its seat.
func (l *Lines) Leave(party Party) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.leave(party)
}

// Advance lets the front of a host's line try again.
func (l *Lines) Advance(host Party) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.advance(host)
}

// Demand returns how many wait for a host, and the seats that are held in it.
func (l *Lines) Demand(host Party) (waiting int, seats Seats) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if queue := l.lines[host]; queue != nil {
		return len(queue.waiting), maps.Clone(queue.seats)
	}
	return 0, nil
}

func (l *Lines) ticketFor(host Party, role runnerpod.Role, object metav1.Object) (own *ticket, joined bool) {
	party := Party{role, types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}}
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

func (l *Lines) leave(party Party) {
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

func (l *Lines) advance(host Party) {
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
