// Package keeper runs one node: it takes assignments from the monitors, has
// package plan choose each step, carries that out on the local PostgreSQL, and
// reports. It must decide nothing itself, and its loop must never wait for a
// step, the server or the disk.
package keeper

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

// Config describes the node.
type Config struct {
	Monitors  []string
	Insecure  bool
	Formation fsm.FormationName
	Name      fsm.NodeName
	Address   fsm.Address
	// Listen is where PostgreSQL listens. If it is empty, that is Address.Host.
	Listen []string

	PGData string
	// StateDir is beside PGData if it is empty.
	StateDir string
	// BinDir is searched for if it is empty.
	BinDir string

	Database          string
	CandidatePriority int
	ReplicationQuorum bool

	Logger *slog.Logger
}

// Keeper is a node that has passed its checks and holds its directories.
type Keeper struct {
	config   Config
	log      *slog.Logger
	flushLog func()
	dirs     *directories
	store    *store
	monitors *client.Client
	server   *postgres.Server
	cluster  postgres.Cluster
	// registered is set once the monitors have accepted this run of the keeper.
	registered bool
}

// Open checks the configuration and, on a first run, registers the node. If it fails, it has changed nothing.
func Open(ctx context.Context, config Config) (*Keeper, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	postgres.ForgetEnvironment()
	dirs, err := lockDirectories(config.PGData, config.StateDir)
	if err != nil {
		return nil, err
	}
	k := &Keeper{config: config, dirs: dirs}
	k.log, k.flushLog = unblocked(config.Logger)
	if err := k.open(ctx); err != nil {
		k.flushLog()
		dirs.abandon()
		return nil, err
	}
	return k, nil
}

func (k *Keeper) open(ctx context.Context) (err error) {
	if k.store, err = openStore(k.config.StateDir); err != nil {
		return err
	}
	if k.cluster, err = k.inspect(); err != nil {
		return err
	}
	installations, err := k.findPrograms(ctx)
	if err != nil {
		return err
	}
	if err := k.config.checkPort(ctx); err != nil {
		return err
	}
	if k.monitors, err = k.newClient(); err != nil {
		return err
	}
	programs := installations[0]
	if k.store.current().Key == "" {
		if programs, err = k.join(ctx, installations); err != nil {
			return err
		}
	}
	k.server, err = postgres.Open(ctx, postgres.Config{
		PGData: k.config.PGData, StateDir: k.config.StateDir, Programs: programs,
		Listen: k.config.Listen, Port: k.config.Address.Port, Logger: k.log,
	})
	return err
}

// newClient adds the monitors learned in earlier runs, unless the operator has named others since.
func (k *Keeper) newClient() (*client.Client, error) {
	monitors := k.config.Monitors
	if stored := k.store.current(); slices.Equal(stored.GivenMonitors, monitors) {
		monitors = slices.Concat(monitors, stored.LearnedMonitors)
	}
	return client.New(client.Config{Monitors: monitors, Insecure: k.config.Insecure, Actor: "keeper " + string(k.config.Name), Logger: k.log})
}

// Monitors lists the monitors that the keeper knows of.
func (k *Keeper) Monitors() []string { return k.monitors.Monitors() }

// Reload has PostgreSQL read its files again.
func (k *Keeper) Reload() {
	k.log.Info("reloading PostgreSQL's settings")
	k.server.Reload()
}

// Run keeps the node until it is dropped, or ctx ends. Then it hands the
// primary's role over if it can, and stops PostgreSQL. Call it once.
func (k *Keeper) Run(ctx context.Context) error {
	defer k.flushLog()
	defer k.dirs.release()
	k.log.Info("keeping a node", "name", k.config.Name, "formation", k.config.Formation, "address", k.config.Address.String(),
		"pgdata", k.config.PGData, "postgresql", k.server.Programs().Dir, "log", k.server.LogPath())

	// All of this goes on while the node is leaving.
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	l := k.newLoop(work)
	err := l.run(work, ctx.Done())
	stop()
	if waitBriefly(&l.tasks) {
		k.server.Close()
	}
	if k.store.current().Memory.Assignment.State == fsm.Dropped && l.droppedBefore {
		return errors.Join(err, k.errDropped())
	}
	return err
}

func (k *Keeper) newLoop(ctx context.Context) *loop {
	stored := k.store.current()
	l := &loop{
		Keeper: k, copy: stored.formationCopy(), droppedBefore: stored.Memory.Assignment.State == fsm.Dropped, adopted: k.server.Running(),
		link:     k.monitors.KeeperLink(k.config.Formation, stored.Key, func() []byte { return k.store.current().formationCopy() }),
		observer: newObserver(k.server, k.cluster), ended: make(chan *job), answered: make(chan fsm.Address), refused: make(chan error, 1),
		stopProbe: func() {},
	}
	l.upkeep = &upkeep{Keeper: k, link: l.link, failures: map[chore]string{}}
	l.upkeep.watchQuorum() // before the first report can vouch for it
	l.facts = l.upkeep.complete(l.observer.look(ctx))
	l.planner = plan.New(stored.Memory, l.facts, time.Now())
	l.followUpstream(ctx)
	l.tasks.Go(func() { l.link.Run(ctx) })
	l.tasks.Go(func() { l.observer.run(ctx) })
	l.tasks.Go(func() { l.upkeep.run(ctx) })
	if !k.registered {
		l.tasks.Go(func() { k.rejoin(ctx, l.refused) })
	}
	return l
}

// waitBriefly gives up on tasks that a hanging disk holds.
func waitBriefly(tasks *sync.WaitGroup) (done bool) {
	finished := make(chan struct{})
	go func() {
		tasks.Wait()
		close(finished)
	}()
	select {
	case <-finished:
		return true
	case <-time.After(5 * time.Second):
		return false
	}
}
