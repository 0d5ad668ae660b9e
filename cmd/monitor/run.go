package main

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/monitor"
	"github.com/pgbaton/pgbaton/router"
	"github.com/pgbaton/pgbaton/router/follow"
)

type runOptions struct {
	monitor  monitor.Config
	join     []string
	insecure cli.Insecure

	routerAddress string
	router        router.Config
	formation     fsm.FormationName
	auth          cli.Auth
}

func runCommand() *cobra.Command {
	o := &runOptions{}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a monitor: the first run creates its state, and later runs resume",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.defineMonitor(cmd.Flags())
	o.defineRouter(cmd.Flags())
	cli.Require(cmd, "data-dir")
	return cmd
}

func (o *runOptions) defineMonitor(flags *pflag.FlagSet) {
	c := &o.monitor
	c.Listen, c.FenceTimeout = fmt.Sprintf(":%d", cli.MonitorPort), monitor.DefaultFenceTimeout
	flags.StringVar(&c.DataDir, "data-dir", "", "directory for the monitor's log")
	cli.AddressVar(flags, &c.Listen, "listen", cli.MonitorPort, "where to listen, for keepers, routers, ctl and other monitors")
	cli.AddressVar(flags, &c.Advertise, "advertise", cli.MonitorPort, "where others reach this monitor (default: --listen, or this host's name)")
	flags.StringSliceVar(&o.join, "join", nil, "addresses of monitors whose group to join, separated by commas")
	flags.StringVar(&c.FenceCommand, "fence-command", "", "shell command that stops an old primary for certain, named by PGBATON_FENCE_NODE, _HOST, _PORT and _FORMATION")
	cli.TimeoutVar(flags, &c.FenceTimeout, "fence-timeout", "how long one run of the fence command may take")
	o.insecure.Define(flags)
}

func (o *runOptions) defineRouter(flags *pflag.FlagSet) {
	o.formation, o.auth = "default", cli.AuthTrust
	cli.AddressVar(flags, &o.routerAddress, "router", 0, "also run a router, listening here")
	cli.ParsedVar(flags, &o.formation, "formation", fsm.ParseFormationName, "the formation that the router serves")
	cli.HoldTimeoutVar(flags, &o.router.HoldTimeout)
	flags.Var(&o.auth, "auth", "how the router's clients log in; this version has only trust")
}

func (o *runOptions) check(cmd *cobra.Command) error {
	logger := cli.Logger(cmd)
	o.monitor.Logger, o.router.Logger, o.monitor.Insecure = logger, logger, bool(o.insecure)
	for _, text := range o.join {
		if strings.TrimSpace(text) == "" {
			continue
		}
		address, err := cli.ParseAddress(text, cli.MonitorPort)
		if err != nil {
			return cli.Usagef("--join: %w", err)
		}
		o.monitor.Join = append(o.monitor.Join, address)
	}
	if err := o.insecure.Check(logger); err != nil || o.routerAddress == "" {
		return err
	}
	return o.auth.Check(logger)
}

func (o *runOptions) run(cmd *cobra.Command) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	tasks, ctx := errgroup.WithContext(cmd.Context())
	defer cli.OnHangup(ctx, func() { o.monitor.Logger.Info("SIGHUP: a monitor has nothing to reload") })()
	var clients net.Listener
	if o.routerAddress != "" { // First, so that a taken port leaves the directory as it was.
		var err error
		if clients, err = new(net.ListenConfig).Listen(ctx, "tcp", o.routerAddress); err != nil {
			return fmt.Errorf("cannot open the router's port: %w\n  stop the program that holds it, or give --router another HOST:PORT of this machine", err)
		}
		defer clients.Close()
	}
	m, err := monitor.Open(ctx, o.monitor)
	if err != nil {
		return err
	}
	tasks.Go(func() error { return m.Run(ctx) })
	if clients != nil {
		o.route(ctx, tasks, m, clients)
	}
	return tasks.Wait()
}

func (o *runOptions) route(ctx context.Context, tasks *errgroup.Group, m *monitor.Monitor, clients net.Listener) {
	r := router.New(o.router)
	config := follow.Config{
		Monitors: []string{m.LocalAddress()}, Formation: string(o.formation), Advertise: m.AddressOf(clients),
		Insecure: bool(o.insecure), Logger: o.router.Logger,
	}
	tasks.Go(func() error { return r.Serve(ctx, clients) })
	tasks.Go(func() error { return follow.Run(ctx, r, config) })
}
