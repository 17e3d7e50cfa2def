package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/wire/socket"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// How long to keep trying without any success.
const (
	requestPatience = 30 * time.Second
	// logPatience outlasts the restart of a lone manager.
	logPatience   = time.Minute
	watchPatience = 5 * time.Minute
)

var retries = backoff.Policy{First: 20 * time.Millisecond, Longest: time.Second, Factor: 2}

var errBrokenOff = errors.New("the answer broke off")

// isTransient reports whether the same request may succeed a little later.
func (c *Client) isTransient(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		switch status.ErrStatus.Code {
		case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway,
			http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return true
		}
		return false
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return !isUntrusted(err) && (c.reached.Load() || wasConnected(err))
	}
	return errors.Is(err, errBrokenOff) || errors.Is(err, streamapi.ErrCutOff) || errors.Is(err, socket.ErrBroken)
}

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// wasConnected tells a lost answer from a wrong address or a failing credential plugin.
func wasConnected(err error) bool {
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Op == "read" || operation.Op == "write"
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// attempts gives up once they have failed for as long as its patience.
type attempts struct {
	patience     time.Duration
	failingSince time.Time
}

func (a *attempts) reset() { a.failingSince = time.Time{} }

// wait reports whether to try again.
func (a *attempts) wait(ctx context.Context) bool {
	a.failingSince = cmp.Or(a.failingSince, time.Now())
	return retries.Sleep(ctx, a.failingSince) == nil && time.Since(a.failingSince) < a.patience
}

func retry[T any](ctx context.Context, c *Client, patience time.Duration, attempt func() (T, error)) (T, error) {
	pace := attempts{patience: patience}
	for {
		result, err := attempt()
		if err == nil || !c.isTransient(err) || !pace.wait(ctx) {
			return result, err
		}
	}
}
