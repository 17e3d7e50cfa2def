// Package client runs commands in a Kubernetes cluster that has CommandRun installed.
//
//	runs, err := client.New(config, "default")
//	run, err := runs.Run(ctx, v1alpha1.CommandRunSpec{
//		Runner:  v1alpha1.Runner{Image: "busybox:1.35"},
//		Command: []string{"echo", "hello"},
//	})
//	fmt.Print(run.Status.Stdout.Text)
//
// A command that fails is a result, not an error: read the run's Verdict and exit code. Errors
// from the cluster work with the predicates of k8s.io/apimachinery/pkg/api/errors.
package client

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/commandrun/commandrun/internal/version"
	"github.com/commandrun/commandrun/internal/wire/bulk"
)

const defaultRequestTimeout = 30 * time.Second

// Client works in one namespace. It is safe for concurrent use, and has no rate limit of its own.
type Client struct {
	namespace string
	// id labels the runs that this client makes, so that one watch sees them and no others.
	id             string
	server         *url.URL
	requestTimeout time.Duration
	objects        *http.Client
	// streams uses HTTP/1.1: a connection per transfer is faster, and never delays a watch.
	streams func() (*http.Client, error)
	// reached is set by the first answer. Until then a failed dial means a wrong address.
	reached atomic.Bool
	watches watches
	creator creator
}

// New returns a client for namespace. It makes no request. config.Timeout bounds each single
// request, but no wait, log or file transfer.
func New(config *rest.Config, namespace string) (*Client, error) {
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return nil, fmt.Errorf("namespace %q: %s", namespace, problems[0])
	}
	client := &Client{namespace: namespace, id: randomSuffix(), requestTimeout: config.Timeout}
	if client.requestTimeout == 0 {
		client.requestTimeout = defaultRequestTimeout
	}
	config = rest.CopyConfig(config)
	config.Timeout = 0
	if config.UserAgent == "" {
		config.UserAgent = "commandrun-client/" + version.String()
	}
	var err error
	if client.server, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if client.objects, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	client.streams = sync.OnceValues(func() (*http.Client, error) { return streamClient(config) })
	return client, nil
}

// bulkDialer is shared, because client-go keeps a transport for each dialer that it has seen.
var bulkDialer = &transport.DialHolder{Dial: bulk.Dialer((&net.Dialer{Timeout: defaultRequestTimeout}).DialContext, bulk.Growing)}

func streamClient(config *rest.Config) (*http.Client, error) {
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, err
	}
	if settings.Transport == nil {
		settings.TLS.NextProtos, settings.DialHolder = []string{"http/1.1"}, cmp.Or(settings.DialHolder, bulkDialer)
	}
	streams, err := transport.New(settings)
	return &http.Client{Transport: streams}, err
}

// Namespace returns the namespace that the client works in.
func (c *Client) Namespace() string { return c.namespace }

// Close ends the client's watches, and with them any wait. Without it, a watch ends half a minute
// after its last use. Runs go on.
func (c *Client) Close() { c.watches.closeAll() }

// randomSuffix has 60 bits: enough that a name which exists already is one's own earlier attempt.
func randomSuffix() string { return strings.ToLower(rand.Text()[:12]) }
