package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

type portForwardVerb struct {
	*environment
	addresses []string
	// reporting keeps the messages of connections apart.
	reporting sync.Mutex
}

// forwarding is a local listener and the port that it leads to.
type forwarding struct {
	*net.TCPListener
	remote uint16
}

func newPortForward(env *environment) *cobra.Command {
	verb := &portForwardVerb{environment: env}
	command := &cobra.Command{
		Use:   "port-forward WORKSPACE [LOCAL:]REMOTE...",
		Short: "Reach the servers on a workspace's loopback ports",
		Example: `  kubectl cmdrun port-forward dev 8080:3000
  kubectl cmdrun port-forward dev 5432 :3000     # the same port here, and any free one`,
		Args: func(command *cobra.Command, arguments []string) error {
			return exactly(max(2, len(arguments)), "the name of a workspace, and ports such as 8080:3000")(command, arguments)
		},
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandworkspaces"),
		RunE:              verb.run,
	}
	command.Flags().StringSliceVar(&verb.addresses, "address", []string{"localhost"}, "Listen on these addresses; whoever reaches one reaches the port")
	return command
}

func (v *portForwardVerb) run(command *cobra.Command, arguments []string) error {
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	ports := runs.Ports(withoutKind(arguments[0], "commandworkspace", "cmdws"))
	defer ports.Close()
	ctx, stop := context.WithCancel(command.Context())
	defer stop()
	var all []forwarding
	for _, pair := range arguments[1:] {
		listening, err := v.listen(ctx, pair)
		if err != nil {
			return err
		}
		all = append(all, listening...)
	}
	if err := ports.Prepare(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, stop)()
	for _, one := range all {
		if _, err := fmt.Fprintf(v.Out, "Forwarding from %s -> %d\n", one.Addr(), one.remote); err != nil {
			return err
		}
		group.Go(func() error { return v.serve(ctx, ports, one) })
	}
	if err := group.Wait(); command.Context().Err() == nil {
		return err
	}
	return nil
}

// listen closes its listeners at the end of ctx.
func (v *portForwardVerb) listen(ctx context.Context, pair string) (listening []forwarding, _ error) {
	local, remote, err := parsePorts(pair)
	if err != nil {
		return nil, err
	}
	for _, address := range v.addresses {
		hosts := []string{address}
		if address == "localhost" {
			hosts = []string{"127.0.0.1", "::1"}
		}
		for index, host := range hosts {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, local))
			tcp, isOpen := listener.(*net.TCPListener)
			// Not every machine has IPv6.
			if !isOpen && index > 0 && !errors.Is(err, syscall.EADDRINUSE) {
				continue
			} else if !isOpen {
				return nil, err
			}
			context.AfterFunc(ctx, func() { _ = tcp.Close() })
			_, local, _ = net.SplitHostPort(tcp.Addr().String())
			listening = append(listening, forwarding{tcp, remote})
		}
	}
	return listening, nil
}

func parsePorts(pair string) (local string, remote uint16, _ error) {
	local, far, hasBoth := strings.Cut(pair, ":")
	if !hasBoth {
		far = local
	}
	local = cmp.Or(local, "0")
	_, localErr := strconv.ParseUint(local, 10, 16)
	port, err := strconv.ParseUint(far, 10, 16)
	if localErr != nil || err != nil || port == 0 {
		return "", 0, fmt.Errorf("%q is not LOCAL:REMOTE, :REMOTE or PORT, with ports from 1 to 65535", pair)
	}
	if port == podlayout.Port {
		return "", 0, fmt.Errorf("port %d is the agent's own, and is not forwarded", port)
	}
	return local, uint16(port), nil
}

// serve outlasts a failed connection, as when the server is being restarted.
func (v *portForwardVerb) serve(ctx context.Context, ports *client.Ports, from forwarding) error {
	for {
		local, err := from.AcceptTCP()
		if err != nil {
			return err
		}
		go func() {
			err := ports.Forward(ctx, local, from.remote)
			// One side's reset is an ordinary end.
			if err != nil && ctx.Err() == nil && !errors.Is(err, client.ErrReset) {
				v.reporting.Lock()
				defer v.reporting.Unlock()
				v.notify("a connection to port %d failed: %s", from.remote, err.Error())
			}
		}()
	}
}
