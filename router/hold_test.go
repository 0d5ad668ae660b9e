package router_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

// shortHold runs out quickly, yet leaves a busy machine time to log in.
var shortHold = router.Config{HoldTimeout: 2 * time.Second}

func TestHeldWorkFollowsThePromotionAndNeverRunsInRecovery(t *testing.T) {
	table := newTable(t, postgres)
	r, standby := newRig(t, router.Config{}, postgres), standbyOf(t, postgres)
	idle := r.connect("")
	r.publish(standby.Addr()) // The topology is wrong, for now.
	write := idle.start("insert into " + table + " values (1)")
	login := inBackground(func() error { _, err := r.dial("target_session_attrs=read-write"); return err })
	r.awaitWaiting(2)

	check(t, standby.Promote())
	check(t, errors.Join(<-write, <-login))
	equal(t, "rows on the new primary", query(t, standby, "select count(*) from "+table), "1")
	equal(t, "rows on the old one", query(t, postgres, "select count(*) from "+table), "0")
	equal(t, "stats", r.Stats(), router.Stats{Sessions: 2, Held: 2, Moved: 1})
}

func TestPastTheDeadlineTheErrorSaysWhyAndTheConnectionLives(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortHold, postgres)
	plain, prepared := r.connect(""), r.connect("")
	prepared.prepare("one", "select 1")
	r.withdraw("node2 and node3 are silent")
	first, second := plain.start("select 1"), inBackground(func() error { _, err := prepared.execute("one"); return err })
	_, err := r.dial("")
	wantError(t, err, "57P03", "no primary (node2 and node3 are silent)")
	wantError(t, <-first, "40001", "node2 and node3 are silent")
	wantError(t, <-second, "40001", "node2 and node3 are silent")

	r.publish(postgres.Addr())
	equal(t, "answer", plain.run("select 2"), "2")
	_, err = prepared.execute("one")
	check(t, err)
	equal(t, "failures", r.Stats().Failed, 3)
}

func TestWorkPipelinedBehindARefusedBeginDoesNotCommitAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, shortHold, postgres)
	w := logInWire(t, r.addr)
	r.setDraining(true)
	w.send(append(batch("begin"), batch("select 1")...)...)
	w.expect("ErrorResponse FATAL 40001 pgbaton: no server within the hold timeout of 2s: the primary is draining")
}

func TestAHeldWriteWhoseClientLeftIsNeverRun(t *testing.T) {
	table := newTable(t, postgres)
	for _, padding := range []int{0, 4 << 20} {
		r := newRig(t, router.Config{}, postgres)
		w := logInWire(t, r.addr)
		r.withdraw("")
		w.send(simple("insert into "+table+" values (1) --"+strings.Repeat("x", padding)), &pgproto3.Terminate{})
		r.awaitWaiting(1)
		check(t, w.conn.Close())
		await(t, "the session to end", func() bool { return r.Stats().Sessions == 0 })
		r.publish(postgres.Addr())
		equal(t, "rows", r.connect("").run("select count(*) from "+table), "0")
	}
}

func TestAPendingDialEndsWithItsPrimaryAndOnlyThen(t *testing.T) {
	r, silent := newRig(t, router.Config{}, nil), listen(t)
	r.publish(silent.Addr().String())
	w := dialWire(t, r.addr)
	w.send(startupMessage(pgproto3.ProtocolVersion30))
	pending, err := silent.Accept()
	check(t, err)
	defer pending.Close()
	backend := pgproto3.NewBackend(pending, pending)
	_, err = backend.ReceiveStartupMessage()
	check(t, err)

	r.change(func(t *router.Topology) {
		t.Standbys, t.Reason = []router.Node{{Name: "new", Addr: postgres.Addr()}}, "news"
	})
	backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "3D000", Message: "from the first dial"})
	check(t, backend.Flush())
	w.expect("ErrorResponse FATAL 3D000 from the first dial")

	login := inBackground(func() error { _, err := r.dial(""); return err })
	pending, err = silent.Accept()
	check(t, err)
	defer pending.Close()
	r.publish(postgres.Addr())
	check(t, <-login)
	_, err = io.ReadAll(pending) // It returns once the router has closed its socket.
	check(t, err)
}

func TestATopologyThatKeepsThePrimaryDisturbsNothing(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("")
	backend := c.run("begin", "select pg_backend_pid()")
	r.SetTopology(r.topology)
	r.change(func(t *router.Topology) { t.Standbys = []router.Node{{Name: "new", Addr: postgres.Addr()}} })
	r.SetTopology(router.Topology{Epoch: r.topology.Epoch - 1})
	equal(t, "backend", c.run("commit", "select pg_backend_pid()"), backend)
	equal(t, "stats", r.Stats(), router.Stats{Sessions: 1})
}

func TestDrainingHoldsNewTransactionsAndWaitsForOpenOnes(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	open, idle := r.connect(""), r.connect("")
	drainedSoon := func() error {
		ctx, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
		defer cancel()
		return r.WaitDrained(ctx)
	}
	equal(t, "before draining", drainedSoon(), context.DeadlineExceeded)
	open.run("begin")
	r.setDraining(true)
	held := idle.start("select 1")
	r.awaitWaiting(1)
	equal(t, "with an open transaction", drainedSoon(), context.DeadlineExceeded)
	open.run("select 1", "commit")
	check(t, r.WaitDrained(r.ctx))

	r.setDraining(false)
	check(t, <-held)
	equal(t, "stats", r.Stats(), router.Stats{Sessions: 2, Held: 1})
}

func TestStandbySessionsAreBalancedAndSparedOtherNodesLosses(t *testing.T) {
	r, a, b := newRig(t, router.Config{}, postgres), standbyOf(t, postgres), standbyOf(t, postgres)
	const where = "select '127.0.0.1:' || inet_server_port()"
	equal(t, "with no standby", r.connect("options=-cpgbaton.target=prefer-standby").run(where), postgres.Addr())
	_, err := newRig(t, router.Config{HoldTimeout: time.Millisecond}, postgres).dial("dbname=postgres@standby")
	wantError(t, err, "57P03", "there is no standby")

	r.change(func(t *router.Topology) {
		t.Standbys = []router.Node{{Name: "a", Addr: a.Addr()}, {Name: "b", Addr: b.Addr()}}
	})
	onA, onB := r.connect("dbname=postgres@standby"), r.connect("options='-c pgbaton.target=Standby'")
	equal(t, "first", onA.run(where), a.Addr())
	equal(t, "second", onB.run("begin", where), b.Addr())

	moves["planned"](r)
	check(t, a.Stop(pgtest.Fast))
	equal(t, "past a dead standby", r.connect("options=--pgbaton.target=prefer-standby").run(where), b.Addr())
	r.change(func(t *router.Topology) { t.Standbys = t.Standbys[1:] })
	equal(t, "after its standby's loss", onA.run(where), b.Addr())
	equal(t, "undisturbed", onB.run("commit", "select pg_backend_pid()::text = '"+pid(onB)+"'"), "t")
}

func TestADrainDoesNotWaitForAClientThatHasLeft(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("")
	c.run("begin")
	r.setDraining(true)
	ctx, cancel := context.WithTimeout(r.ctx, pgtest.Patience/4)
	defer cancel()
	drained := inBackground(func() error { return r.WaitDrained(ctx) })
	c.run("select 1")
	check(t, c.Close(r.ctx))
	check(t, <-drained)
}
