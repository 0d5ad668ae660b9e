package main

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/keeper"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

type runOptions struct {
	routerOptions
	node keeper.Config
}

func runCommand() *cobra.Command {
	o := &runOptions{}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a node: the first run creates or clones its data, and later runs resume",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.define(cmd.Flags())
	o.defineNode(cmd.Flags())
	cli.AddressVar(cmd.Flags(), &o.address, "router", 0, "also run a router, listening here")
	cli.Require(cmd, "monitor", "name", "pgdata")
	return cmd
}

func (o *runOptions) defineNode(flags *pflag.FlagSet) {
	c := &o.node
	cli.ParsedVar(flags, &c.Name, "name", fsm.ParseNodeName, "the node's name in its formation")
	flags.StringVar(&c.PGData, "pgdata", "", "PostgreSQL's data directory: new, empty, or this node's own")
	flags.StringVar(&c.StateDir, "state-dir", "", "directory for the keeper's state and PostgreSQL's log (default: PGDATA.pgbaton)")
	flags.StringVar(&c.BinDir, "pg-bindir", "", "directory of PostgreSQL's programs (default: searched for)")
	flags.StringVar(&c.Address.Host, "hostname", "", "where others reach this node's PostgreSQL (default: this host's name)")
	flags.Uint16Var(&c.Address.Port, "pgport", 5432, "PostgreSQL's port")
	flags.StringSliceVar(&c.Listen, "pg-listen", nil, "addresses that PostgreSQL listens on, or * for all (default: --hostname)")
	flags.StringVar(&c.Database, "dbname", "", "the database that the formation's first node creates (default: postgres)")
	flags.IntVar(&c.CandidatePriority, "candidate-priority", 50, "how much the node is preferred as primary, from 0 (never) to 100; counts on the first run")
	flags.BoolVar(&c.ReplicationQuorum, "replication-quorum", true, "whether commits may wait for this node; counts on the first run")
}

func (o *runOptions) checkNode() error {
	c := &o.node
	c.Monitors, c.Formation, c.Insecure, c.Logger = o.monitors, o.formation, bool(o.insecure), o.router.Logger
	if c.Address.Host = bareHost(c.Address.Host); c.Address.Host == "" {
		c.Address.Host, _ = os.Hostname() // Check refuses an empty one
	}
	for i, host := range c.Listen {
		c.Listen[i] = bareHost(host)
	}
	c.Listen = slices.DeleteFunc(c.Listen, func(host string) bool { return host == "" })
	if err := c.Address.Check(); err != nil {
		return cli.Usagef("%w\n  check --hostname and --pgport", err)
	}
	if c.CandidatePriority < 0 || c.CandidatePriority > fsm.MaxPriority {
		return cli.Usagef("--candidate-priority cannot be %d: give a number from 0 to %d", c.CandidatePriority, fsm.MaxPriority)
	}
	if err := postgres.CheckDatabaseName(c.Database); c.Database != "" && err != nil {
		return cli.Usagef("--dbname: %w", err)
	}
	return nil
}

func bareHost(text string) string { return strings.Trim(strings.TrimSpace(text), "[]") }

func (o *runOptions) run(cmd *cobra.Command) (err error) {
	ctx := cmd.Context()
	if err := o.check(cli.Logger(cmd)); err != nil {
		return err
	}
	if err := o.checkNode(); err != nil {
		return err
	}
	var running atomic.Pointer[keeper.Keeper]
	defer cli.OnHangup(context.WithoutCancel(ctx), func() {
		if k := running.Load(); k != nil {
			k.Reload()
		}
	})()
	var clients net.Listener
	if o.address != "" { // First, so that a taken port is refused before the node registers.
		if clients, err = o.listen(ctx, "--router"); err != nil {
			return err
		}
		defer clients.Close()
	}
	k, err := keeper.Open(ctx, o.node)
	if err != nil {
		return err
	}
	running.Store(k)
	return o.serve(ctx, k, clients)
}

// serve keeps the router up until the keeper is done, so that its clients follow a handover.
func (o *runOptions) serve(ctx context.Context, k *keeper.Keeper, clients net.Listener) error {
	routing, stopRouting := context.WithCancel(context.WithoutCancel(ctx))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		defer stopRouting()
		return k.Run(ctx)
	})
	if clients != nil {
		tasks.Go(func() error { return o.route(routing, clients, k.Monitors()) })
	}
	return tasks.Wait()
}
