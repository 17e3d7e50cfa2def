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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/client"
)

const (
	// sessionTimeout bounds the memory of sessions that were never closed. Workspaces expire by themselves.
	sessionTimeout = 24 * time.Hour
	// identityTTL only spares a look-up: the API server still checks the token of every request.
	identityTTL     = time.Minute
	identityEntries = 4096
	tokenKey        = "token"
)

// NewHTTPHandler serves streamable HTTP until ctx ends; finish then closes the sessions. It uses
// only the address of options.Config: each caller acts with its own bearer token.
func NewHTTPHandler(ctx context.Context, options Options) (handler http.Handler, finish func()) {
	options.Config = rest.AnonymousClientConfig(options.Config)
	s := newServer(options)
	s.endCallsWith(ctx)
	handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol },
		&sdk.StreamableHTTPOptions{SessionTimeout: sessionTimeout})
	callers := identities{config: options.Config, known: cache.NewLRUExpireCache(identityEntries)}
	handler = auth.RequireBearerToken(callers.verify, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})(handler)
	return http.NewCrossOriginProtection().Handler(handler), s.close
}

// identities asks the API server whose a token is, which ties a session to one user while that
// user's tokens come and go.
type identities struct {
	config *rest.Config
	known  *cache.LRUExpireCache
}

func (i identities) verify(ctx context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	key := sha256.Sum256([]byte(token))
	remembered, _ := i.known.Get(key)
	user, ok := remembered.(string)
	if !ok {
		var err error
		if user, err = i.ask(ctx, token); apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("%w: the API server does not accept it", auth.ErrInvalidToken)
		} else if err != nil {
			return nil, fmt.Errorf("asking the API server about the token: %w", err)
		}
		i.known.Add(key, user, identityTTL)
	}
	return &auth.TokenInfo{UserID: user, Extra: map[string]any{tokenKey: token}}, nil
}

func (i identities) ask(ctx context.Context, token string) (string, error) {
	config := rest.CopyConfig(i.config)
	config.BearerToken = token
	caller, err := client.New(config, metav1.NamespaceDefault)
	if err != nil {
		return "", err
	}
	user, err := caller.User(ctx)
	if err == nil && user == "" {
		err = errors.New("it named no user")
	}
	return user, err
}

// bearerToken is empty on stdio.
func bearerToken(request *sdk.CallToolRequest) string {
	if request.Extra == nil || request.Extra.TokenInfo == nil {
		return ""
	}
	token, _ := request.Extra.TokenInfo.Extra[tokenKey].(string)
	return token
}
