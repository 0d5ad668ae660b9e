package router_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

func cancelSleep(t *testing.T, c *client) {
	t.Helper()
	sleeping := "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and pid = " + c.run("select pg_backend_pid()")
	done := c.start("select pg_sleep(100)")
	await(t, "the sleep", func() bool { return query(t, postgres, sleeping) == "1" })
	check(t, c.CancelRequest(c.rig.ctx))
	wantError(t, <-done, "57014", "user request")
}

func TestTheCancelKeyOutlivesAMove(t *testing.T) {
	for _, version := range []string{"3.0", "3.2"} {
		r := newRig(t, router.Config{}, postgres)
		c := r.connect("max_protocol_version=" + version)
		cancelSleep(t, c)
		moves["sudden"](r)
		cancelSleep(t, c)
	}
}

func TestAHeldStatementIsCancelledByItsOwnKeyOnly(t *testing.T) {
	r, table := newRig(t, router.Config{}, postgres), newTable(t, postgres)
	cancelled, spared := r.connect(""), r.connect("")
	r.withdraw("")
	first, second := cancelled.start("insert into "+table+" values (1)"), spared.start("insert into "+table+" values (2)")
	r.awaitWaiting(2)

	stranger := dialWire(t, r.addr)
	stranger.send(&pgproto3.CancelRequest{ProcessID: spared.PID(), SecretKey: cancelled.SecretKey()})
	_, err := io.ReadAll(stranger.conn)
	check(t, err)
	check(t, cancelled.CancelRequest(r.ctx))
	wantError(t, <-first, "57014", "user request")

	r.publish(postgres.Addr())
	check(t, <-second)
	equal(t, "rows", cancelled.run("select array_agg(n) from "+table), "{2}")
}

func TestACancelThatRacesItsQueryHitsNothingElse(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("")
	for n := range 30 {
		done := c.start(fmt.Sprintf("set work_mem = '5MB'; select pg_sleep(%d / 5000.0)", n))
		check(t, c.CancelRequest(r.ctx))
		if err := <-done; err != nil {
			wantError(t, err, "57014", "user request")
		}
		c.run("select pg_sleep(0.002)")
	}
	moves["sudden"](r)
	c.run("select 1")
}

func TestACancelledWaitForAStandbyIsNeverASuccess(t *testing.T) {
	server := ownServer(t)
	r, table := newRig(t, router.Config{}, server), newTable(t, server)
	insert := "insert into " + table + " values (1)"
	query(t, server, "create role quiet superuser login; alter role quiet set client_min_messages = error")
	query(t, server, "alter system set synchronous_standby_names = 'absent'")
	check(t, errors.Join(server.Stop(pgtest.Fast), server.Start()))
	query(t, server, "checkpoint") // It is the checkpointer that switches waiting on.

	commit := func(c *client) error { return c.try(insert) }
	for name, test := range map[string]struct {
		options, before string
		commit          func(*client) error
	}{
		"simple":                    {"", "select 1", commit},
		"warnings off at login":     {"options='-c client_min_messages=error'", "select 1", commit},
		"warnings off for the role": {"user=quiet", "select 1", commit},
		"warnings off by SET":       {"", "set client_min_messages = error", commit},
		"warnings off by SET LOCAL": {"", "begin; set local client_min_messages = error;" + insert, func(c *client) error { return c.try("commit") }},
		"COMMIT":                    {"", "begin;" + insert, func(c *client) error { return c.try("commit") }},
		"extended":                  {"", "select 1", func(c *client) error { return c.ExecParams(r.ctx, insert, nil, nil, nil, nil).Read().Err }},
	} {
		c := r.connect(test.options)
		c.run(test.before)
		done := inBackground(func() error { return test.commit(c) })
		awaitBackend(server, c, "wait_event = 'SyncRep'")
		check(t, c.CancelRequest(r.ctx))
		var got *pgconn.PgError
		if err := <-done; !errors.As(err, &got) || got.Code != "08007" {
			t.Errorf("%s: got %v, want SQLSTATE 08007", name, err)
		}
	}
}
