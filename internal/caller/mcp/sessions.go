package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/backoff"
)

const (
	sessionHeader = "Mcp-Session-Id"
	// callKeyHeader takes an origin's callKey past the SDK, and callKeyLabel puts it on the run.
	callKeyHeader, callKeyLabel = "Commandrun-Call", "commandrun.dev/mcp-call"
)

// sessions gives the protocol versions that have sessions what a stateless SDK leaves out. A session is only its
// ID, from which the name of its workspace follows.
type sessions struct{ next http.Handler }

func (s sessions) serve(response http.ResponseWriter, request *http.Request, body []byte) {
	var message struct {
		ID     json.RawMessage `json:"id"`
		Method string          `json:"method"`
		Params struct {
			RequestID json.RawMessage `json:"requestId"`
		} `json:"params"`
	}
	// The SDK says what is wrong with one that is no message.
	_ = json.Unmarshal(body, &message)
	who, session := callerOf(auth.TokenInfoFromContext(request.Context())), request.Header.Get(sessionHeader)
	keyOf := func(id json.RawMessage) string { return digest(32, who.user, session, string(id)) }
	request.Header.Del(callKeyHeader)
	switch {
	case message.Method == "initialize":
		response.Header().Set(sessionHeader, rand.Text())
	case session == "":
	case request.Method == http.MethodDelete:
		response.WriteHeader(http.StatusNoContent)
		return
	case message.Method == "tools/call":
		request.Header.Set(callKeyHeader, keyOf(message.ID))
	case message.Method == "notifications/cancelled":
		cancelRunOf(request.Context(), who.client, keyOf(message.Params.RequestID))
	}
	s.next.ServeHTTP(response, request)
}

// cancelRunOf looks more than once, since the notification can overtake the run's creation. A notification has no
// answer that could tell of a failure.
func cancelRunOf(ctx context.Context, runs *client.Client, callKey string) {
	const patience, pause = time.Second, 250 * time.Millisecond
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), 10*patience)
	defer stop()
	for began := time.Now(); time.Since(began) < patience; _ = backoff.Sleep(ctx, pause) {
		for run, err := range runs.List(ctx, client.ListOptions{LabelSelector: callKeyLabel + "=" + callKey}) {
			if err == nil {
				_ = runs.Cancel(ctx, run.Name)
			}
			return
		}
	}
}
