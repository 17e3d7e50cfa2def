package enforcement

import (
	"context"
	"fmt"
	"net"
	"time"
)

// OpenPort takes connections on the probe port, and closes them unread. It stays open until the process
// ends: to a pod, a closed port looks like isolation.
func OpenPort(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("opening the probe port: %w", err)
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				_ = conn.Close()
			} else {
				// Out of descriptors. The kernel goes on completing handshakes meanwhile.
				time.Sleep(10 * time.Millisecond)
			}
		}
	}()
	return nil
}
