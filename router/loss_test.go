package router_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

func TestAnIdleSessionOutlivesItsServerWithNoNewTopology(t *testing.T) {
	server := ownServer(t)
	r := newRig(t, router.Config{}, server)
	w := logInWire(t, r.addr)
	converse(w, []turn{{send: messages{simple("set work_mem = '9MB'")}}})
	for _, mode := range []pgtest.StopMode{pgtest.Fast, pgtest.Immediate, pgtest.Killed} {
		check(t, server.Stop(mode))
		await(t, "the router to notice", func() bool { return router.Links(r.Router) == 0 })
		w.send(simple("show work_mem"))
		r.awaitWaiting(1)
		await(t, "the old backends to exit", func() bool { return server.Start() == nil })
		w.expect("RowDescription", "DataRow [9MB]", "CommandComplete", "ReadyForQuery I")
	}
}

func TestASessionThatTheServerDismissesEnds(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	idle, busy, timed := r.connect(""), r.connect(""), r.connect("options=-cidle_session_timeout=50")
	sleep := busy.start("select pg_sleep(100)")
	awaitBackend(postgres, busy, "wait_event = 'PgSleep'")
	query(t, postgres, "select pg_terminate_backend("+pid(idle)+"), pg_terminate_backend("+pid(busy)+")")

	wantError(t, <-sleep, "57P01", "administrator command")
	_, err := idle.ReceiveMessage(r.ctx)
	wantError(t, err, "57P01", "administrator command")
	_, err = timed.ReceiveMessage(r.ctx)
	wantError(t, err, "57P05", "idle-session timeout")
	await(t, "the sessions to end", func() bool { return r.Stats().Sessions == 0 })
}

func TestWorkInFlightGetsATruthfulError(t *testing.T) {
	const sleep, unknown, notApplied = "select pg_sleep(5)", "ErrorResponse FATAL 08007", "ErrorResponse ERROR 40001"
	for name, c := range map[string]struct {
		before string
		flight messages
		want   []string
	}{
		"autocommit":             {"", messages{simple(sleep)}, []string{unknown}},
		"extended autocommit":    {"", batch(sleep), []string{unknown}},
		"in a block":             {"begin", messages{simple(sleep)}, []string{notApplied, "ReadyForQuery E"}},
		"extended in a block":    {"begin", batch(sleep), []string{notApplied, "ReadyForQuery E"}},
		"COMMIT in the string":   {"begin", messages{simple(sleep + "; /* now */ End")}, []string{unknown}},
		"COMMIT in the batch":    {"begin", batch(sleep, "commit"), []string{unknown}},
		"COMMIT in the pipeline": {"begin", append(batch(sleep), simple("commit")), []string{unknown}},
		"work after a ROLLBACK":  {"begin", messages{simple("rollback; " + sleep)}, []string{unknown}},
		"two batches in a block": {"begin", append(batch(sleep), batch("select 1")...), []string{"ErrorResponse FATAL 40001"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, application := newRig(t, router.Config{}, postgres), unique("flight")
			w := logInWire(t, r.addr)
			converse(w, []turn{{send: messages{simple("set application_name = " + application)}}, {send: messages{simple(c.before)}}})
			w.send(c.flight...)
			await(t, "the sleep", func() bool {
				return query(t, postgres, "select wait_event from pg_stat_activity where application_name = '"+application+"'") == "PgSleep"
			})
			moves["sudden"](r)
			w.expect(c.want...)
		})
	}
}

func TestALostTransactionFailsOnAConnectionThatStillWorks(t *testing.T) {
	table := newTable(t, postgres)
	insert, lost := "insert into "+table+" values (1)", "ErrorResponse ERROR 40001"
	type exchange struct {
		send messages
		want []string
	}
	rollBack := exchange{messages{simple("rollback")}, []string{"CommandComplete ROLLBACK", "ReadyForQuery I"}}
	for name, exchanges := range map[string][]exchange{
		"COMMIT":          {{messages{simple("commit")}, []string{lost, "ReadyForQuery I"}}},
		"extended COMMIT": {{batch("commit"), []string{lost, "ReadyForQuery I"}}},
		"ROLLBACK":        {rollBack},
		"savepoint":       {{messages{simple("rollback to s")}, []string{lost, "ReadyForQuery E"}}, rollBack},
		"more work": {
			{batch(insert), []string{lost, "ReadyForQuery E"}},
			{messages{simple(insert)}, []string{"ErrorResponse ERROR 25P02", "ReadyForQuery E"}},
			{messages{simple("commit")}, rollBack.want},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, router.Config{}, postgres)
			w := logInWire(t, r.addr)
			converse(w, []turn{{send: messages{simple("begin; savepoint s;" + insert)}}})
			moves["sudden"](r)
			for _, e := range exchanges {
				w.send(e.send...)
				w.expect(e.want...)
			}
			w.send(simple("select count(*) from " + table))
			w.expect("RowDescription", "DataRow [0]", "CommandComplete", "ReadyForQuery I")
		})
	}
}

func TestABatchCutBeforeItsSyncIsSkippedToTheSync(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	w := logInWire(t, r.addr)
	converse(w, []turn{{send: messages{simple("begin")}}, {append(unsynced("select 1"), &pgproto3.Flush{}), "CommandComplete"}})
	moves["sudden"](r)
	w.expect("ErrorResponse ERROR 40001")
	w.send(batch("commit")...)
	w.expect("ReadyForQuery E")
}

func TestARouterThatShutsDownSaysWhatIsKnown(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	idle, busy := r.connect(""), r.connect("")
	sleep := busy.start("select pg_sleep(5)")
	awaitBackend(postgres, busy, "wait_event = 'PgSleep'")
	r.shutDown()
	wantError(t, <-sleep, "08007", "shutting down")
	_, err := idle.ReceiveMessage(r.ctx)
	wantError(t, err, "57P01", "shutting down")
}

// writeUntil counts acknowledged inserts, and stops at the first error.
func writeUntil(stop context.Context, r *rig, options, table string, inBlock bool, acknowledged *atomic.Int64) error {
	conn, err := pgx.Connect(r.ctx, r.url(options))
	if err != nil {
		return err
	}
	defer conn.Close(r.ctx)
	insert := "insert into " + table + " values ($1)"
	for n := 0; stop.Err() == nil; n++ {
		if inBlock {
			err = pgx.BeginFunc(r.ctx, conn, func(tx pgx.Tx) error { _, err := tx.Exec(r.ctx, insert, n); return err })
		} else {
			_, err = conn.Exec(r.ctx, insert, n)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", options, err)
		}
		acknowledged.Add(1)
	}
	return nil
}

func TestBusyWritersSeeNoErrorAcrossSwitchovers(t *testing.T) {
	primary := ownServer(t)
	r, table := newRig(t, router.Config{}, primary), newTable(t, primary)
	stop, finish := context.WithCancel(r.ctx)
	defer finish()
	var acknowledged atomic.Int64
	var writers []<-chan error
	for _, mode := range []string{"cache_statement", "describe_exec", "simple_protocol"} {
		for _, inBlock := range []bool{false, true} {
			writers = append(writers, inBackground(func() error {
				return writeUntil(stop, r, "default_query_exec_mode="+mode, table, inBlock, &acknowledged)
			}))
		}
	}
	awaitWrites := func() {
		goal := acknowledged.Load() + 50
		await(t, "writes", func() bool { return acknowledged.Load() >= goal })
	}
	for range 10 {
		awaitWrites()
		moves["planned"](r)
	}
	standby := standbyOf(t, primary)
	await(t, "streaming", func() bool { return query(t, primary, "select min(state) from pg_stat_replication") == "streaming" })
	r.setDraining(true)
	check(t, errors.Join(r.WaitDrained(r.ctx), primary.Stop(pgtest.Fast), standby.Promote()))
	r.publish(standby.Addr())
	awaitWrites()

	finish()
	for _, writer := range writers {
		check(t, <-writer)
	}
	equal(t, "rows", query(t, standby, "select count(*) from "+table), fmt.Sprint(acknowledged.Load()))
}

func TestNoWorkStartsOnAPrimaryThatIsAboutToBeWithdrawn(t *testing.T) {
	server := ownServer(t)
	r := newRig(t, router.Config{}, server)
	c := logInWire(t, r.addr)
	withdraw := router.DelayWithdrawal(r.Router)
	moves["planned"](r)
	c.send(simple("begin"))
	r.awaitWaiting(1)
	withdraw()
	c.expect("CommandComplete BEGIN", "ReadyForQuery T")
}

func TestAWriteWaitsIfItsServersEndHasArrivedUnread(t *testing.T) {
	server := ownServer(t)
	r, table := newRig(t, router.Config{}, server), newTable(t, server)
	idle, open := logInWire(t, r.addr), logInWire(t, r.addr)
	converse(open, []turn{{send: messages{simple("begin; insert into " + table + " values (2)")}}})

	resume := router.Stall(r.Router)
	idle.send(simple("insert into " + table + " values (1)"))
	open.send(simple("commit"))
	err := server.Stop(pgtest.Immediate)
	resume()
	check(t, errors.Join(err, server.Start()))
	idle.expect("CommandComplete INSERT", "ReadyForQuery I")
	open.expect("ErrorResponse ERROR 40001", "ReadyForQuery I")
	equal(t, "rows", query(t, server, "select array_agg(n) from "+table), "{1}")
}

func TestAWriteThatADyingBackendNeverReadIsKnownNotToBeApplied(t *testing.T) {
	server := ownServer(t)
	r, table := newRig(t, router.Config{}, server), newTable(t, server)
	c := r.connect("")
	awaitBackend(server, c, "wait_event = 'ClientRead'")
	backend, err := os.FindProcess(int(c.PID()))
	check(t, err)
	check(t, backend.Signal(syscall.SIGSTOP))
	defer backend.Signal(syscall.SIGCONT) //nolint:errcheck // It has exited, unless the test failed.
	check(t, server.Stop(pgtest.Killed))
	write := c.start("insert into " + table + " values (1)")
	await(t, "the write to be sent", func() bool { return router.InFlight(r.Router) })
	check(t, backend.Signal(syscall.SIGCONT))

	wantError(t, <-write, "40001", "not applied")
	await(t, "the old backends to exit", func() bool { return server.Start() == nil })
	equal(t, "rows", c.run("select count(*) from "+table), "0")
}
