// Package announcements hears from a new pod's installer where its agent is and which key it has, half a second
// before the pod's status would say so.
//
// A pod is believed only with a token that the API server has bound to it, which no command can read. Whatever
// fails here only makes a pod slower: the status follows in any case.
package announcements

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	ticketLifetime = 5 * time.Minute
	patience       = 2 * time.Second
	maxBytes       = 16 << 10
	// maxPerSource keeps one pod from taking all connections. A node that masquerades has several pods.
	maxPerSource, maxConnections = 4, 512
)

var errUnknownTicket = errors.New("no pod has that ticket")

// Server takes announcements.
type Server struct {
	// Address is where pods reach it.
	Address string
	Keys    sessions.Keys
	// Reviewer creates TokenReviews.
	Reviewer client.Writer
	// Announced is told of each pod that has proved who it is.
	Announced func(pod types.NamespacedName, uid types.UID, endpoint runnerpod.Endpoint)

	tickets     *cache.Expiring
	connections sync.Mutex
	bySource    map[string]int
	total       int
}

// expected is what a ticket stands for. A ticket is no secret. It only spares the manager work for strangers.
type expected struct {
	pod     types.NamespacedName
	manager identity.PublicKey
}

// Expect returns what a pod that is about to be created needs to announce itself, once.
func (s *Server) Expect(pod *corev1.Pod) runnerpod.Announcing {
	ticket := strings.ToLower(rand.Text())
	s.tickets.Set(ticket, expected{client.ObjectKeyFromObject(pod), runnerpod.ManagerKeyOf(pod)}, ticketLifetime)
	return runnerpod.Announcing{Address: s.Address, Ticket: ticket}
}

// Start serves in the background until ctx ends. It comes before Expect.
func (s *Server) Start(ctx context.Context, listener net.Listener) {
	s.tickets, s.bySource = cache.NewExpiring(), map[string]int{}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				_ = backoff.Sleep(ctx, 10*time.Millisecond)
				continue
			}
			source, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
			if !s.count(source, 1) {
				_ = conn.Close()
				continue
			}
			go func() {
				defer s.count(source, -1)
				if err := s.hear(ctx, conn); err != nil {
					log.FromContext(ctx).V(1).Info("Announcement ignored", "from", source, "cause", err.Error())
				}
			}()
		}
	}()
}

func (s *Server) count(source string, change int) (hasRoom bool) {
	s.connections.Lock()
	defer s.connections.Unlock()
	if s.bySource[source]+change > maxPerSource || s.total+change > maxConnections {
		return false
	}
	s.total += change
	if s.bySource[source] += change; s.bySource[source] == 0 {
		delete(s.bySource, source)
	}
	return true
}

func (s *Server) redeem(ticket string) (expected, bool) {
	s.connections.Lock()
	defer s.connections.Unlock()
	value, _ := s.tickets.Get(ticket)
	s.tickets.Delete(ticket)
	found, ok := value.(expected)
	return found, ok
}

func (s *Server) hear(ctx context.Context, plain net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = plain.SetDeadline(time.Now().Add(patience))
	var wanted expected
	conn := tls.Server(plain, &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		var known bool
		if wanted, known = s.redeem(hello.ServerName); !known {
			return nil, errUnknownTicket
		}
		key, err := s.Keys.Find(wanted.manager)
		config := key.TLSConfig("")
		// The key is what is being announced.
		config.VerifyConnection = nil
		return config, err
	}})
	defer func() { _ = conn.Close() }()
	var said podlayout.Announcement
	if err := json.NewDecoder(io.LimitReader(conn, maxBytes)).Decode(&said); err != nil {
		return err
	}
	agent := identity.PeerOf(conn.ConnectionState())
	if _, err := netip.ParseAddr(said.PodIP); err != nil || agent == "" {
		return errors.New("its address or its key is invalid")
	}
	uid, err := s.review(ctx, said.Token, wanted.pod)
	if err == nil {
		s.Announced(wanted.pod, uid, runnerpod.NewEndpoint(said.PodIP, agent, wanted.manager))
	}
	return err
}

// review returns the UID of the pod that a token is bound to, if that has the expected name.
func (s *Server) review(ctx context.Context, token string, pod types.NamespacedName) (types.UID, error) {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{podlayout.TokenAudience}}}
	if err := s.Reviewer.Create(ctx, review); err != nil {
		return "", err
	}
	status := review.Status
	name, uid := status.User.Extra["authentication.kubernetes.io/pod-name"], status.User.Extra["authentication.kubernetes.io/pod-uid"]
	if !status.Authenticated || !slices.Contains(status.Audiences, podlayout.TokenAudience) || len(uid) != 1 ||
		!slices.Equal(name, []string{pod.Name}) || !strings.HasPrefix(status.User.Username, "system:serviceaccount:"+pod.Namespace+":") {
		return "", errors.New("its token is not that pod's")
	}
	return types.UID(uid[0]), nil
}
