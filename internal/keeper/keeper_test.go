package keeper

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/monitor"
	"github.com/pgbaton/pgbaton/internal/pause"
	"github.com/pgbaton/pgbaton/internal/postgres"
	"github.com/pgbaton/pgbaton/internal/unprivileged"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) { unprivileged.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func listen(t *testing.T) (net.Listener, uint16) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

// configIn names a monitor that never answers.
func configIn(t *testing.T, dir string) Config {
	silent, _ := listen(t)
	free, port := listen(t)
	check(t, free.Close())
	return Config{
		Monitors: []string{silent.Addr().String()}, Insecure: true, Formation: "default", Name: "a",
		Address: fsm.Address{Host: "127.0.0.1", Port: port}, PGData: filepath.Join(dir, "new", "data"), BinDir: os.Getenv("PGBATON_PG_BINDIR"),
		CandidatePriority: 50, ReplicationQuorum: true, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

func tree(t *testing.T, dir string) (paths []string) {
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func put(t *testing.T, dir, name string, content []byte) {
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, *Config){
		"port is taken":   func(t *testing.T, c *Config) { _, c.Address.Port = listen(t) },
		"thesis.txt":      func(t *testing.T, c *Config) { put(t, c.PGData, "thesis.txt", nil) },
		"not a directory": func(t *testing.T, c *Config) { put(t, filepath.Dir(c.PGData), "data", nil) },
		"inside PGDATA":   func(_ *testing.T, c *Config) { c.StateDir = c.PGData + "/state" },
		"--pg-bindir":     func(t *testing.T, c *Config) { c.BinDir = t.TempDir() },
		"damaged":         func(t *testing.T, c *Config) { put(t, c.PGData+stateSuffix, stateFile, []byte("{")) },
		"belongs to node": func(t *testing.T, c *Config) { put(t, c.PGData+stateSuffix, stateFile, sampleState) },
		"another cluster": func(t *testing.T, c *Config) {
			c.Name = "n2"
			put(t, c.PGData+stateSuffix, stateFile, sampleState)
			put(t, c.PGData, "PG_VERSION", []byte("15\n"))
			put(t, c.PGData, "global/pg_control", []byte("12345678"))
		},
		"another keeper": func(t *testing.T, c *Config) {
			first, err := lockDirectories(c.PGData, t.TempDir())
			check(t, err)
			t.Cleanup(first.release)
		},
	} {
		t.Run(want, func(t *testing.T) {
			dir := t.TempDir()
			config := configIn(t, dir)
			spoil(t, &config)
			before := tree(t, dir)
			_, err := Open(t.Context(), config)
			failsWith(t, err, want)
			if after := tree(t, dir); !slices.Equal(before, after) {
				t.Fatalf("%v became %v", before, after)
			}
		})
	}
}

func TestAFirstRunWithNoMonitorLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := Open(ctx, configIn(t, dir)); err == nil || len(tree(t, dir)) != 1 {
		t.Fatalf("got %v, and left %v", err, tree(t, dir))
	}
}

func TestALoneNodeComesBackFromACrashAmidManySubtransactions(t *testing.T) {
	config := configIn(t, t.TempDir())
	m, err := monitor.Open(t.Context(), monitor.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Insecure: true, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	background(t, m.Run)
	config.Monitors = []string{m.Address()}
	k, err := Open(t.Context(), config)
	check(t, err)
	background(t, k.Run)
	eventually(t, func() error { return execute(t, config.Address, `CREATE TABLE rows AS SELECT 1 AS id`) })

	open, err := connect(t.Context(), config.Address)
	check(t, err)
	defer open.Close(t.Context())
	check(t, open.Exec(t.Context(), `BEGIN;`+strings.Repeat(`SAVEPOINT s; INSERT INTO rows VALUES (666);`, 100)+`CHECKPOINT`).Close())
	check(t, k.server.Kill(t.Context()))
	eventually(t, func() error { return execute(t, config.Address, `INSERT INTO rows VALUES (2)`) })
	check(t, execute(t, config.Address, `DO $$ BEGIN ASSERT (SELECT sum(id) FROM rows) = 3; END $$`))
}

// background runs until the returned function, or the end of the test, stops it.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

func keep(t *testing.T, config Config) (stop func()) {
	k, err := Open(t.Context(), config)
	check(t, err)
	return background(t, k.Run)
}

func connect(ctx context.Context, at fsm.Address) (*pgconn.PgConn, error) {
	return pgconn.Connect(ctx, "postgres://postgres@"+at.String()+"/postgres?sslmode=disable")
}

func execute(t *testing.T, at fsm.Address, sql string) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, err := connect(ctx, at)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, sql).Close()
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := try(); err != nil; err = try() {
		if !pause.For(ctx, 20*time.Millisecond) {
			t.Fatal(err)
		}
	}
}

func TestANodeIsWritableOnlyOnAMonitorsWord(t *testing.T) {
	config := configIn(t, t.TempDir())
	monitorConfig := monitor.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Insecure: true, Logger: slog.New(slog.DiscardHandler)}
	runMonitor := func() (stop func()) {
		m, err := monitor.Open(t.Context(), monitorConfig)
		check(t, err)
		monitorConfig.Listen, config.Monitors = m.Address(), []string{m.Address()}
		return background(t, m.Run)
	}
	stopMonitor, stopKeeper := runMonitor(), keep(t, config)
	eventually(t, func() error { return execute(t, config.Address, `CREATE TABLE rows (id int)`) })

	stopMonitor()
	check(t, execute(t, config.Address, `INSERT INTO rows VALUES (1)`))
	stopKeeper()
	if _, running := postgres.RunningPort(config.PGData); running {
		t.Fatal("PostgreSQL outlived a keeper that was asked to stop")
	}

	keep(t, config)
	if execute(t, config.Address, `INSERT INTO rows VALUES (2)`) == nil {
		t.Fatal("a restarted node took a write with no monitor")
	}
	runMonitor()
	eventually(t, func() error { return execute(t, config.Address, `INSERT INTO rows VALUES (2)`) })
	check(t, execute(t, config.Address, `DO $$ BEGIN ASSERT (SELECT sum(id) FROM rows) = 3; END $$`))
}
