package postgres

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/unprivileged"
)

const (
	patience = 2 * time.Minute
	database = `my "app"; ü`
)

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

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// node is a real server, with the test that it fails.
type node struct {
	*Server
	t    *testing.T
	ctx  context.Context
	slot fsm.SlotName
}

// newNode has directories with awkward names, and too long for a socket.
func newNode(t *testing.T, name string) *node {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	programs, err := FindPrograms(ctx, os.Getenv("PGBATON_PG_BINDIR"), 0)
	check(t, err)
	dir := t.TempDir()
	config := Config{
		PGData: filepath.Join(dir, "the data"), StateDir: filepath.Join(dir, strings.Repeat("state's, ", 10)), Programs: programs[0],
		Listen: []string{"127.0.0.1"}, Port: freePort(t), Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	check(t, os.Mkdir(config.PGData, 0o755))
	check(t, os.Mkdir(config.StateDir, 0o700))
	n := &node{t: t, ctx: ctx, slot: fsm.SlotName(fsm.SlotPrefix + name)}
	n.Server, err = Open(ctx, config)
	check(t, err)
	t.Cleanup(func() {
		check(t, n.Kill(context.Background()))
		n.Close()
		check(t, os.RemoveAll(n.socketDir))
		if t.Failed() {
			t.Logf("the log of %s:\n%s", name, n.logTail(4000))
		}
	})
	return n
}

func freePort(t *testing.T) uint16 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func founder(t *testing.T) *node {
	t.Helper()
	n := newNode(t, "a")
	check(t, n.Init(n.ctx, database))
	check(t, n.Configure(n.ctx, Settings{}))
	check(t, n.StartWritable(n.ctx))
	n.keepSlots()
	n.sql(`CREATE TABLE rows (id int)`)
	return n
}

func (n *node) keepSlots() {
	check(n.t, n.KeepSlots(n.ctx, []fsm.SlotName{fsm.SlotPrefix + "a", fsm.SlotPrefix + "b", fsm.SlotPrefix + "c"}))
}

func (n *node) standby(name string) *node {
	n.t.Helper()
	s := newNode(n.t, name)
	check(n.t, s.Clone(s.ctx, n.source(), quietly))
	s.follow(n)
	s.keepSlots()
	return s
}

func quietly(_, _ fsm.Bytes) {}

func (n *node) source() Source {
	cluster, err := n.Inspect()
	check(n.t, err)
	return Source{Address: fsm.Address{Host: "127.0.0.1", Port: n.config.Port}, SystemID: cluster.SystemID}
}

func (n *node) run(settings Settings) {
	n.t.Helper()
	check(n.t, n.Configure(n.ctx, settings))
	check(n.t, n.Start(n.ctx))
	check(n.t, n.awaitReady(n.ctx))
}

func (n *node) follow(upstream *node) {
	n.t.Helper()
	n.run(Settings{Upstream: upstream.source().Address, Slot: n.slot})
	n.reach(upstream)
}

func (n *node) reach(upstream *node) {
	n.t.Helper()
	target := upstream.observe().Position
	n.eventually("catching up", func() bool { seen := n.observe(); return seen.Streaming && seen.Position.Reaches(target) })
}

func (n *node) detach() fsm.Position {
	n.t.Helper()
	n.run(Settings{})
	end, err := n.Measure(n.ctx)
	check(n.t, err)
	return end
}

func (n *node) relatesTo(upstream *node, want Relation) {
	n.t.Helper()
	if got, err := n.Compare(n.ctx, upstream.source(), n.detach()); err != nil || got != want {
		n.t.Fatalf("%s stands to %s as %q, %v; want %s", n.slot, upstream.slot, got, err, want)
	}
}

func (n *node) observe() Observation {
	n.t.Helper()
	seen, err := n.Observe(n.ctx)
	check(n.t, err)
	return seen
}

// sql returns the first value of the last statement.
func (n *node) sql(sql string) string {
	n.t.Helper()
	conn, err := n.dialLocal(n.ctx, plainSession)
	check(n.t, err)
	defer hangUp(conn)
	_, err = query(n.ctx, conn, `SET search_path = public`)
	check(n.t, err)
	rows, err := query(n.ctx, conn, sql)
	if check(n.t, err); len(rows) == 0 {
		return ""
	}
	return rows[0].text(0)
}

func (n *node) answers(sql, want string) {
	n.t.Helper()
	if got := n.sql(sql); got != want {
		n.t.Fatalf("%s: %s gave %q, want %q", n.slot, sql, got, want)
	}
}

func (n *node) holds(want string) {
	n.t.Helper()
	n.answers(`SELECT string_agg(id::text, ',' ORDER BY id) FROM rows`, want)
}

func (n *node) eventually(what string, condition func() bool) {
	n.t.Helper()
	if await(n.ctx, func() (bool, error) { return condition(), nil }) != nil {
		n.t.Fatalf("%s: gave up on %s", n.slot, what)
	}
}

func (n *node) write(name, content string) {
	n.t.Helper()
	check(n.t, os.WriteFile(n.dataPath(name), []byte(content), 0o600))
}
