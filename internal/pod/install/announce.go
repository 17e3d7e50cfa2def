package install

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// announcePatience is short, because the slower way to the manager is this container's end.
const announcePatience = 500 * time.Millisecond

// Announce tells a manager the agent's key and address, before the pod's status can.
func (r Root) Announce(address, ticket string, manager identity.PublicKey) error {
	key, err := r.Key()
	if err != nil {
		return err
	}
	token, err := os.ReadFile(r.Path(podlayout.TokenFile))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), announcePatience)
	defer cancel()
	dialer := tls.Dialer{Config: key.TLSConfig(manager)}
	dialer.Config.ServerName = ticket
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(announcePatience))
	if err := json.NewEncoder(conn).Encode(podlayout.Announcement{Token: string(token), PodIP: os.Getenv(podlayout.PodIPVariable)}); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
