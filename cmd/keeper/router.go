package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/router"
	"github.com/pgbaton/pgbaton/router/follow"
)

// routerOptions are the flags of keeper router, which keeper run has too.
type routerOptions struct {
	monitors  []string
	formation fsm.FormationName
	insecure  cli.Insecure
	auth      cli.Auth
	address   string
	router    router.Config
}

func routerCommand() *cobra.Command {
	o := &routerOptions{}
	cmd := &cobra.Command{
		Use:   "router",
		Short: "Run a router alone: one address that always leads to the primary",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.define(cmd.Flags())
	cli.AddressVar(cmd.Flags(), &o.address, "listen", 0, "where clients connect")
	cli.Require(cmd, "monitor", "listen")
	return cmd
}

func (o *routerOptions) define(flags *pflag.FlagSet) {
	o.formation = "default"
	cli.MonitorsVar(flags, &o.monitors)
	cli.ParsedVar(flags, &o.formation, "formation", fsm.ParseFormationName, "the formation: one primary with its standbys")
	cli.HoldTimeoutVar(flags, &o.router.HoldTimeout)
	o.insecure.Define(flags)
	o.auth.Define(flags)
}

func (o *routerOptions) check(log *slog.Logger) error {
	o.router.Logger = log
	if err := o.insecure.Check(log); err != nil {
		return err
	}
	return o.auth.Check(log)
}

func (o *routerOptions) run(cmd *cobra.Command) error {
	ctx, log := cmd.Context(), cli.Logger(cmd)
	if err := o.check(log); err != nil {
		return err
	}
	defer cli.OnHangup(ctx, func() { log.Info("SIGHUP: the router keeps its clients and its primary") })()
	clients, err := o.listen(ctx, "--listen")
	if err != nil {
		return err
	}
	return o.route(ctx, clients, o.monitors)
}

func (o *routerOptions) listen(ctx context.Context, flag string) (net.Listener, error) {
	clients, err := new(net.ListenConfig).Listen(ctx, "tcp", o.address)
	if err != nil {
		return nil, fmt.Errorf("cannot open the router's port: %w\n  stop the program that holds it, or give %s another HOST:PORT of this machine", err, flag)
	}
	return clients, nil
}

func (o *routerOptions) route(ctx context.Context, clients net.Listener, monitors []string) error {
	r, address := router.New(o.router), clients.Addr().String()
	o.router.Logger.Info("routing", "listen", address, "formation", o.formation)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return r.Serve(ctx, clients) })
	tasks.Go(func() error {
		return follow.Run(ctx, r, follow.Config{
			Monitors: monitors, Formation: string(o.formation), Advertise: address, Insecure: bool(o.insecure), Logger: o.router.Logger,
		})
	})
	return tasks.Wait()
}
