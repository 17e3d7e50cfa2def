package dispatch

import (
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// A starting agent is dialled eagerly, because every pause adds to a cold start.
	eagerPause, eagerPeriod = 4 * time.Millisecond, 2 * time.Second
	startingPause, maxPause = 250 * time.Millisecond, 2 * time.Second
	// sessionSilence is how long a session may go without even a heartbeat.
	sessionSilence  = 3 * agentapi.HeartbeatInterval
	maxQueuedOrders = 512
	maxMessageBytes = 1 << 20
)

var (
	errSilent  = errors.New("the agent stopped answering")
	errBacklog = errors.New("the agent does not read its orders")
)

// session is one stream to one agent process. The link's mutex guards it.
type session struct {
	orders chan *agentapi.Order
	end    context.CancelCauseFunc
	// started are the runs sent in this session that the agent has not reported yet.
	started map[string]bool
	// opening are the reports that precede the first status.
	opening       []heldReport
	openingBytes  int
	askedForProof time.Time
}

func (s *session) queue(order *agentapi.Order) {
	select {
	case s.orders <- order:
		if start := order.GetStart(); start != nil {
			s.started[start.GetRun().GetUid()] = true
		}
	default:
		s.end(errBacklog)
	}
}

// maintain keeps a session open until ctx ends.
func (l *Link) maintain(ctx context.Context, endpoint runnerpod.Endpoint) {
	var lastTold time.Time
	for began, failingSince := time.Now(), time.Now(); ctx.Err() == nil; {
		attempt := time.Now()
		wasOpen, err := l.converse(ctx, endpoint)
		silence := attempt.Sub(failingSince)
		pause := pauseAfter(silence)
		switch {
		case wasOpen && !errors.Is(err, errMalformed):
			failingSince, silence, pause = time.Now(), 0, max(0, startingPause-time.Since(attempt))
		case !l.expectsAgent():
			failingSince, silence, pause = time.Now(), 0, min(pauseAfter(time.Since(began)), startingPause)
		}
		l.noteFailure(ctx, silence, err)
		if wasOpen || time.Since(lastTold) >= time.Second {
			lastTold = time.Now()
			l.listener.AgentChanged(l.pod)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func pauseAfter(silence time.Duration) time.Duration {
	if silence < eagerPeriod {
		return eagerPause + silence/100
	}
	return min(silence/20, maxPause)
}

func (l *Link) noteFailure(ctx context.Context, silence time.Duration, problem error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if ctx.Err() == nil {
		l.session, l.view.Connected, l.view.Silence, l.view.Problem = nil, false, silence, problem
		l.view.Isolated = false
	}
}

// converse holds one session, and returns why it ended.
func (l *Link) converse(ctx context.Context, endpoint runnerpod.Endpoint) (wasOpen bool, err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watchdog := time.AfterFunc(sessionSilence, func() { end(errSilent) })
	defer watchdog.Stop()
	conn, err := l.dialer.connect(ctx, endpoint)
	if err != nil {
		return false, err
	}
	// Closing the connection ends every read and write on it, whatever the agent does.
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	client := agentapi.NewAgentClient(&http.Client{Transport: conn, CheckRedirect: refuseRedirect}, agentURL,
		connect.WithReadMaxBytes(maxMessageBytes), connect.WithAcceptCompression("gzip", nil, nil))
	stream := client.Session(ctx)
	current := &session{orders: make(chan *agentapi.Order, maxQueuedOrders), end: end, started: map[string]bool{}}
	go sendOrders(ctx, stream, current.orders)
	for err == nil {
		var update *agentapi.Update
		if update, err = stream.Receive(); err == nil {
			watchdog.Reset(sessionSilence)
			err = l.apply(ctx, current, update)
			wasOpen = wasOpen || (err == nil && update.GetStatus() != nil)
		}
	}
	end(err)
	return wasOpen, context.Cause(ctx)
}

func sendOrders(ctx context.Context, stream *connect.BidiStreamForClient[agentapi.Order, agentapi.Update], orders <-chan *agentapi.Order) {
	defer func() { _ = stream.CloseRequest() }()
	// Sending nothing opens the stream. A failure shows on the receiving side.
	for err := stream.Send(nil); err == nil; {
		select {
		case order := <-orders:
			err = stream.Send(order)
		case <-ctx.Done():
			return
		}
	}
}

func refuseRedirect(*http.Request, []*http.Request) error {
	return http.ErrUseLastResponse
}
