package mcp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/client"
)

const (
	// callerTTL only spares a look-up: the API server still checks the token of every request.
	callerTTL = time.Minute
	callerKey = "caller"
)

// NewHTTPHandler serves streamable HTTP. It uses only the address of options.Config: each caller acts with its own
// bearer token. When waiting ends, calls return their runs as they are, for another server to go on with.
func NewHTTPHandler(waiting context.Context, options Options) http.Handler {
	options.Config = rest.AnonymousClientConfig(options.Config)
	s := newServer(waiting, options, httpOrigin)
	var handler http.Handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol },
		&sdk.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: maxRequestBytes})
	handler = withBody(sessions{handler}.serve)
	known := callers{Options: options, byToken: cache.NewLRUExpireCache(cacheEntries)}
	handler = auth.RequireBearerToken(known.verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(handler)
	return http.NewCrossOriginProtection().Handler(handler)
}

// callers asks the API server whose a token is, so that handles outlast a user's tokens.
type callers struct {
	Options
	byToken *cache.LRUExpireCache
}

func (c callers) verify(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	key := sha256.Sum256([]byte(token))
	remembered, _ := c.byToken.Get(key)
	who, ok := remembered.(caller)
	if !ok {
		var err error
		if who, err = c.ask(ctx, token); apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("%w: the API server does not accept it", auth.ErrInvalidToken)
		} else if err != nil {
			return nil, fmt.Errorf("asking the API server about the token: %w", err)
		}
		c.byToken.Add(key, who, callerTTL)
	}
	return &auth.TokenInfo{UserID: who.user, Extra: map[string]any{callerKey: who}}, nil
}

func (c callers) ask(ctx context.Context, token string) (who caller, err error) {
	config := rest.CopyConfig(c.Config)
	config.BearerToken = token
	if who.client, err = client.New(config, c.Namespace); err != nil {
		return who, err
	}
	if who.user, err = who.client.User(ctx); err == nil && who.user == "" {
		err = errors.New("it named no user")
	}
	return who, err
}

// callerOf is for a request that verify has admitted.
func callerOf(token *auth.TokenInfo) caller {
	who, _ := token.Extra[callerKey].(caller)
	return who
}

func httpOrigin(_ context.Context, request *sdk.CallToolRequest) (origin, error) {
	header := request.Extra.Header
	return origin{caller: callerOf(request.Extra.TokenInfo), session: header.Get(sessionHeader), callKey: header.Get(callKeyHeader)}, nil
}
