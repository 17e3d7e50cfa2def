package sessions

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/metrics"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// sessionSilence is how long a session may go without even a heartbeat.
	sessionSilence = 3 * agentapi.HeartbeatInterval
	// minSessionTime spaces sessions that end at once.
	minSessionTime = 250 * time.Millisecond
	// maxQueuedOrders has room for an order about each report.
	maxQueuedOrders = maxReports + 512
	// What an update costs beside its size, as bytes of traffic: any, and one that sets reconcilers to work.
	updateCost, wakingCost = 8 << 10, 128 << 10
)

var (
	// A starting agent is dialled eagerly, because every pause adds to a cold start.
	whileStarting = backoff.Policy{First: 4 * time.Millisecond, Longest: 250 * time.Millisecond, Factor: 1.01}
	whileFailing  = backoff.Policy{First: 4 * time.Millisecond, Longest: 2 * time.Second, Factor: 1.1}

	errSilent  = errors.New("the agent stopped answering")
	errBacklog = errors.New("the agent does not read its orders")
)

type queuedOrder struct {
	*agentapi.Order
	// charged is what it holds of the budget of orders.
	charged int64
}

// session is one stream to one agent process. The link's mutex guards it.
type session struct {
	orders      []queuedOrder
	queuedBytes int64
	queued      chan struct{}
	end         context.CancelCauseFunc
	// started are the runs sent in this session that the agent has not reported yet.
	started map[string]bool
	// opening are the reports that precede the first status, which sets opened.
	opening       map[string]*heldReport
	opened        bool
	askedForProof time.Time
}

func (s *session) queue(order queuedOrder) {
	if s.orders = append(s.orders, order); len(s.orders) > maxQueuedOrders {
		s.end(errBacklog)
	}
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

// keepConnected keeps a session open until ctx ends.
func (l *Link) keepConnected(ctx context.Context, endpoint runnerpod.Endpoint) {
	var lastTold time.Time
	for began, failingSince := time.Now(), time.Now(); ctx.Err() == nil; {
		attempt := time.Now()
		wasOpen, expected, err := l.runSession(ctx, endpoint)
		silence := attempt.Sub(failingSince)
		pause := whileFailing.After(silence)
		switch {
		case errors.Is(err, errMalformed):
			metrics.ProtocolErrors.Inc()
			pause = whileFailing.Longest
		case wasOpen:
			failingSince, silence, pause = time.Now(), 0, minSessionTime-time.Since(attempt)
		case !expected:
			failingSince, silence, pause = time.Now(), 0, whileStarting.After(time.Since(began))
		default:
			metrics.FailedDials.Inc()
		}
		l.noteFailure(ctx, silence, err)
		if wasOpen || time.Since(lastTold) >= time.Second {
			lastTold = time.Now()
			l.registry.listener.AgentChanged(l.pod)
		}
		_ = backoff.Sleep(ctx, pause)
	}
}

func (l *Link) noteFailure(ctx context.Context, silence time.Duration, problem error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if ctx.Err() != nil {
		return
	}
	if l.view.Silence < BriefSilence && silence >= BriefSilence {
		log.FromContext(ctx).Info("Agent does not answer", "pod", l.pod, "cause", problem.Error())
	}
	l.view.Silence, l.view.Problem = silence, problem
}

// runSession holds one session, and returns why it ended and whether an agent should have been there.
func (l *Link) runSession(ctx context.Context, endpoint runnerpod.Endpoint) (wasOpen, expected bool, err error) {
	ctx, end := context.WithCancelCause(ctx)
	current := &session{queued: make(chan struct{}, 1), end: end, started: map[string]bool{}, opening: map[string]*heldReport{}}
	end(l.exchange(ctx, endpoint, current))
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.close(current, context.Cause(ctx))
	return current.opened, l.expected, context.Cause(ctx)
}

// close gives back all that the session holds of the budgets.
func (l *Link) close(ended *session, cause error) {
	if l.session == ended {
		l.session, l.view.Connected, l.view.Isolated, l.view.GotStart, l.view.Problem = nil, false, false, false, cause
	}
	if ended.opened {
		metrics.Sessions.Dec()
	}
	for _, held := range ended.opening {
		l.discard(held)
	}
	l.registry.budgets.Orders.Add(l.pod.Namespace, -ended.queuedBytes)
	ended.orders, ended.queuedBytes = nil, 0
}

func (l *Link) exchange(ctx context.Context, endpoint runnerpod.Endpoint, current *session) error {
	watchdog := time.AfterFunc(sessionSilence, func() { current.end(errSilent) })
	defer watchdog.Stop()
	conn, err := l.registry.dialer.connect(ctx, endpoint)
	if err != nil {
		return err
	}
	// Closing the connection ends every read and write on it, whatever the agent does.
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	updates := &intake{conn: conn, room: l.registry.budgets.Intake, namespace: l.pod.Namespace, watchdog: watchdog}
	defer updates.endMessage()
	stream := updates.open(ctx)
	go l.sendOrders(ctx, stream, current)
	for {
		update, err := stream.Receive()
		if err != nil {
			return err
		}
		// Time that the manager makes the agent wait is not silence.
		watchdog.Stop()
		cost, err := l.receive(ctx, endpoint, current, update)
		if err != nil {
			return err
		}
		updates.endMessage()
		if err := l.registry.budgets.Traffic.Pay(ctx, l.pod.Namespace, cost); err != nil {
			return err
		}
		watchdog.Reset(sessionSilence)
	}
}

func (l *Link) receive(ctx context.Context, endpoint runnerpod.Endpoint, current *session, update *agentapi.Update) (cost int, _ error) {
	// A key that was removed ends its sessions by the next heartbeat.
	if _, err := l.registry.dialer.Keys.Find(endpoint.ManagerKey); err != nil {
		return 0, err
	}
	cost = updateCost + proto.Size(update)
	changed, err := l.apply(ctx, current, update)
	if changed.agent || changed.unasked {
		cost += wakingCost
	}
	return cost, err
}

func (l *Link) sendOrders(ctx context.Context, stream *connect.BidiStreamForClient[agentapi.Order, agentapi.Update], current *session) {
	defer func() { _ = stream.CloseRequest() }()
	// Sending nothing opens the stream. A failure shows on the receiving side.
	for sent := (queuedOrder{}); stream.Send(sent.Order) == nil; {
		for sent = l.nextOrder(current, sent.charged); sent.Order == nil; sent = l.nextOrder(current, 0) {
			select {
			case <-current.queued:
			case <-ctx.Done():
				return
			}
		}
	}
}

// nextOrder first gives back what the last one held, unless the session's end has done so.
func (l *Link) nextOrder(current *session, refund int64) (next queuedOrder) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if refund = min(refund, current.queuedBytes); refund > 0 {
		current.queuedBytes -= refund
		l.registry.budgets.Orders.Add(l.pod.Namespace, -refund)
	}
	if len(current.orders) > 0 {
		next, current.orders[0] = current.orders[0], queuedOrder{}
		current.orders = current.orders[1:]
	}
	return next
}
