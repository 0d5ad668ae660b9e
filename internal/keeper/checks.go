package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

// stateSuffix names the default state directory after PGDATA.
const stateSuffix = ".pgbaton"

var errRoot = errors.New("a keeper cannot run as root, because PostgreSQL refuses to\n" +
	"  run it as the user who is to own the data:  sudo -u postgres keeper run FLAGS")

// complete fills in the defaults, and refuses what is wrong whatever the directories hold.
func (c *Config) complete() (err error) {
	if os.Geteuid() == 0 {
		return errRoot
	}
	if len(c.Listen) == 0 {
		c.Listen = []string{c.Address.Host}
	}
	if c.PGData, err = filepath.Abs(c.PGData); err != nil {
		return err
	}
	if c.StateDir, err = filepath.Abs(cmp.Or(c.StateDir, c.PGData+stateSuffix)); err != nil {
		return err
	}
	if within, err := filepath.Rel(resolved(c.PGData), resolved(c.StateDir)); err == nil && filepath.IsLocal(within) {
		return fmt.Errorf("--state-dir %s is inside PGDATA, where a rewind or a clone would overwrite it\n  choose a directory outside", c.StateDir)
	}
	return nil
}

// resolved follows the links in as much of an absolute path as exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return target
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

// inspect refuses directories that belong to another node.
func (k *Keeper) inspect() (postgres.Cluster, error) {
	c, stored := &k.config, k.store.current()
	if stored.Key != "" && (stored.Formation != c.Formation || !strings.EqualFold(string(stored.Name), string(c.Name))) {
		return postgres.Cluster{}, fmt.Errorf("%s belongs to node %s of formation %s\n  start with --name %[2]s --formation %[3]s, or give %s directories of its own",
			c.StateDir, stored.Name, stored.Formation, c.Name)
	}
	if stored.Memory.Rewind != "" { // pg_rewind may have left anything, and a clone will move it aside
		cluster, _ := postgres.Inspect(c.PGData)
		return cluster, stored.checkCluster(cluster, c.PGData)
	}
	cluster, err := postgres.Inspect(c.PGData)
	return cluster, cmp.Or(err, stored.checkCluster(cluster, c.PGData))
}

// checkCluster leaves a first run to the monitor, which knows the formation's cluster.
func (s state) checkCluster(cluster postgres.Cluster, pgdata string) error {
	a := &s.Memory.Assignment
	founding := a.State.Writable() && a.Cluster.SystemID == 0 && s.SystemID == 0
	if s.Key == "" || !cluster.Exists() || founding || cluster.SystemID == s.SystemID || cluster.SystemID == a.Cluster.SystemID {
		return nil
	}
	return fmt.Errorf("%s holds another cluster (system identifier %d), not that of formation %s\n  give --pgdata this node's directory or an empty one; nothing was changed",
		pgdata, cluster.SystemID, s.Formation)
}

func (k *Keeper) findPrograms(ctx context.Context) ([]postgres.Programs, error) {
	formation := postgres.Major(k.store.current().Memory.Assignment.Cluster.MajorVersion)
	return postgres.FindPrograms(ctx, k.config.BinDir, cmp.Or(formation, k.cluster.Major))
}

// checkPort sees that PostgreSQL is, or could be, listening where the node says it is.
func (c *Config) checkPort(ctx context.Context) error {
	if port, running := postgres.RunningPort(c.PGData); running {
		if port != c.Address.Port && port != 0 {
			return fmt.Errorf("PostgreSQL is running in %s on port %d, not %d\n  give --pgport %[2]d, or stop it first: pg_ctl stop -D %[1]s", c.PGData, port, c.Address.Port)
		}
		return nil
	}
	for _, host := range c.Listen {
		address := fsm.Address{Host: strings.TrimPrefix(host, "*"), Port: c.Address.Port}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("PostgreSQL's port is taken: %s is already in use\n  stop the program that holds it, or choose another --pgport", address)
		}
		if err != nil {
			return fmt.Errorf("PostgreSQL could not listen on %s: %w\n  give --hostname an address of this machine, or say where to listen with --pg-listen", address, err)
		}
		_ = listener.Close() // it has accepted nothing
	}
	return nil
}

func (k *Keeper) errDropped() error {
	return fmt.Errorf("%s was dropped from formation %s\n  to join again, remove %s and start anew", k.config.Name, k.config.Formation, k.config.StateDir)
}
