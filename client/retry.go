package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// How long to keep trying without any success.
const (
	requestPatience = 30 * time.Second
	// logPatience outlasts the restart of a lone manager.
	logPatience   = time.Minute
	watchPatience = 5 * time.Minute
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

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
	return errors.Is(err, errBrokenOff) || errors.Is(err, streamapi.ErrCutOff)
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

// backoff paces attempts, and gives up once they have failed for as long as its patience.
type backoff struct {
	patience     time.Duration
	failingSince time.Time
	pause        time.Duration
}

func (b *backoff) reset() { b.pause = 0 }

// wait reports whether to try again.
func (b *backoff) wait(ctx context.Context) bool {
	if b.pause == 0 {
		b.failingSince = time.Now()
	}
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait.Jitter(b.pause, 0.2)):
		return time.Since(b.failingSince) < b.patience
	}
}

func retry[T any](ctx context.Context, c *Client, patience time.Duration, attempt func() (T, error)) (T, error) {
	pace := backoff{patience: patience}
	for {
		result, err := attempt()
		if err == nil || !c.isTransient(err) || !pace.wait(ctx) {
			return result, err
		}
	}
}
