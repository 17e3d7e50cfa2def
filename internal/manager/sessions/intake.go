package sessions

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// A message of over smallMessageBytes is charged as if it were of the largest size.
const smallMessageBytes, maxMessageBytes = 16 << 10, 1 << 20

var (
	// agents is one client for all sessions, since a client keeps buffers as large as its messages.
	agents = agentapi.NewAgentClient(intakeClient{}, agentURL,
		connect.WithCodec(boundedCodec{}), connect.WithReadMaxBytes(maxMessageBytes), connect.WithAcceptCompression("gzip", nil, nil))

	whileFull = backoff.Policy{First: time.Millisecond, Longest: 50 * time.Millisecond, Factor: 1.5}
)

// intake reads one agent's updates. Only so many large ones are read at a time, or all of a namespace's
// agents could send theirs at once.
type intake struct {
	conn      http.RoundTripper
	room      *budget.Budget
	namespace string
	// watchdog is stopped while the agent has to wait.
	watchdog *time.Timer

	// read is how much of the next message has come.
	read    int
	charged bool
}

type intakeKey struct{}

func (i *intake) open(ctx context.Context) *connect.BidiStreamForClient[agentapi.Order, agentapi.Update] {
	return agents.Session(context.WithValue(ctx, intakeKey{}, i))
}

// admit comes before each read.
func (i *intake) admit(ctx context.Context) error {
	if i.charged || i.read <= smallMessageBytes {
		return nil
	}
	for since := time.Now(); !i.room.Take(i.namespace, maxMessageBytes); i.watchdog.Reset(sessionSilence) {
		if err := whileFull.Sleep(ctx, since); err != nil {
			return err
		}
	}
	i.charged = true
	return nil
}

// endMessage gives back the room, once the message is mirrored or has failed.
func (i *intake) endMessage() {
	if i.charged {
		i.room.Add(i.namespace, -maxMessageBytes)
	}
	i.read, i.charged = 0, false
}

// intakeClient sends a request over the connection of its context's intake, and follows no redirect.
type intakeClient struct{}

func (intakeClient) Do(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	own, found := ctx.Value(intakeKey{}).(*intake)
	if !found {
		return nil, errors.New("the request belongs to no session")
	}
	response, err := own.conn.RoundTrip(request)
	if err == nil {
		response.Body = admittedBody{response.Body, own, func() error { return own.admit(ctx) }}
	}
	return response, err
}

type admittedBody struct {
	io.ReadCloser
	intake *intake
	admit  func() error
}

func (b admittedBody) Read(buffer []byte) (int, error) {
	if err := b.admit(); err != nil {
		return 0, err
	}
	count, err := b.ReadCloser.Read(buffer)
	b.intake.read += count
	return count, err
}
