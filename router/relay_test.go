package router_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/router"
)

// A turn sends messages and reads up to a reply, by default ReadyForQuery.
type turn struct {
	send  messages
	until string
}

func conversations(table string) map[string][]turn {
	copyIn, sync := "copy "+table+" from stdin", &pgproto3.Sync{}
	row := func(text string) *pgproto3.CopyData { return &pgproto3.CopyData{Data: []byte(text + "\n")} }
	const int4abs = 1397
	return map[string][]turn{
		"replies flow before Sync": {
			{messages{&pgproto3.Parse{Query: "select $1::int"}, &pgproto3.Describe{ObjectType: 'S'}, &pgproto3.Flush{}}, "RowDescription"},
			{send: messages{&pgproto3.Bind{Parameters: [][]byte{[]byte("7")}}, &pgproto3.Execute{}, sync}},
		},
		"a Query after a failed Execute is skipped": {
			{send: append(unsynced("select 1/(random()*0)::int"), simple("select 1"), sync)},
		},
		"a Query sent after the error is skipped too": {
			{append(unsynced("nonsense"), &pgproto3.Flush{}), "ErrorResponse"},
			{send: messages{simple("select 1"), sync}},
		},
		"a simple BEGIN follows unsynced messages": {
			{send: append(unsynced("select 1"), simple("begin"))},
			{send: batch("select 2", "commit", "begin", "select 3")},
			{send: messages{simple("rollback")}},
		},
		"a portal is read in parts": {
			{messages{&pgproto3.Parse{Query: "select generate_series(1, 3)"}, &pgproto3.Bind{DestinationPortal: "p"},
				&pgproto3.Execute{Portal: "p", MaxRows: 2}, &pgproto3.Flush{}}, "PortalSuspended"},
			{send: messages{&pgproto3.Execute{Portal: "p", MaxRows: 2}, sync}},
		},
		"a function call": {
			{send: messages{&pgproto3.FunctionCall{Function: int4abs, Arguments: [][]byte{[]byte("-5")}}}},
		},
		"empty messages": {{send: messages{simple("")}}, {send: batch("")}, {send: messages{&pgproto3.Flush{}, sync}}},
		"COPY in and out": {
			{messages{simple("truncate " + table + ";" + copyIn)}, "CopyInResponse"},
			{send: messages{row("1"), sync, row("2"), &pgproto3.CopyDone{}}},
			{send: batch("copy " + table + " to stdout")},
		},
		"extended COPY swallows its first Sync": {
			{batch(copyIn), "CopyInResponse"},
			{send: messages{row("1"), &pgproto3.CopyDone{}, sync}},
			{send: append(batch(copyIn), row("2"), &pgproto3.CopyFail{Message: "no"}, sync)},
		},
		"two COPYs are fed ahead": {
			{send: messages{simple(copyIn + ";" + copyIn), row("1"), &pgproto3.CopyDone{}, row("2"), &pgproto3.CopyDone{}}},
		},
		"data after a failed COPY is harmless": {
			{send: messages{simple(copyIn), row("bad")}},
			{send: messages{row(strings.Repeat("1\n", 100_000)), &pgproto3.CopyDone{}, simple("select 1")}},
			{append(batch(copyIn), row("bad")), "ErrorResponse"},
			{send: messages{row("1"), &pgproto3.CopyDone{}, sync}},
		},
		"an audit spares the unnamed statement": {
			{send: append(unsynced("set application_name = 'x'"), &pgproto3.Parse{Query: "select 5"}, sync)},
			{send: messages{&pgproto3.Bind{}, &pgproto3.Execute{}, sync}},
			{send: messages{simple("select name from pg_prepared_statements union all select name from pg_cursors")}},
		},
		"large messages": {
			{send: messages{simple("select md5('" + strings.Repeat("x", 3<<20) + "'), repeat('y', 100000)")}},
			{send: messages{simple("select repeat('z', 50000)::int")}},
		},
	}
}

func converse(w *wire, turns []turn) (replies []string) {
	w.t.Helper()
	for _, turn := range turns {
		w.send(turn.send...)
		if turn.until == "" {
			turn.until = "ReadyForQuery"
		}
		replies = append(replies, w.readThrough(turn.until)...)
	}
	return replies
}

func sameReplies(t *testing.T, routed, direct []string) {
	t.Helper()
	if !slices.Equal(routed, direct) {
		t.Fatalf("through the router:\n%.300q\ndirectly:\n%.300q", routed, direct)
	}
}

func TestRepliesMatchADirectConnectionAndLeaveTheSessionMovable(t *testing.T) {
	for name, turns := range conversations(newTable(t, postgres)) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, router.Config{}, postgres)
			routed, direct := logInWire(t, r.addr), logInWire(t, postgres.Addr())
			for range 2 {
				sameReplies(t, converse(routed, turns), converse(direct, turns))
				moves["planned"](r)
			}
			equal(t, "moves", r.Stats().Moved, 1)
		})
	}
}

func randomBatch(random *rand.Rand) (all messages) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	sql := func() string {
		return pick("select 1", "select current_setting('work_mem'), current_setting('a.b', true)", "nonsense",
			"begin", "commit", "commit", "rollback", "savepoint s", "rollback to s", "set work_mem = '7MB'",
			"set local work_mem = '9MB'", "select set_config('a.b', 'c', false)", "set a.b = 'd'", "reset all", "discard all",
			"prepare a as select 2", "execute a", "execute b", "deallocate a", "deallocate all", "set application_name = 'z'")
	}
	for range random.IntN(4) {
		name := pick("a", "b")
		all = append(all, []messages{
			unsynced(sql()), unsynced(sql()),
			{&pgproto3.Parse{Name: name, Query: pick("select 3", "set work_mem = '5MB'", "nonsense")}},
			{&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{}},
			{&pgproto3.Describe{ObjectType: 'S', Name: name}},
			{&pgproto3.Close{ObjectType: 'S', Name: name}},
		}[random.IntN(6)]...)
	}
	if len(all) == 0 {
		return messages{simple(sql() + ";" + pick("", sql()))}
	}
	return append(all, &pgproto3.Sync{})
}

func TestRandomSessionsCannotTellThatTheyMove(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t, router.Config{}, postgres), rand.New(rand.NewPCG(seed, 0))
			routed, direct := logInWire(t, r.addr), logInWire(t, postgres.Addr())
			for range 200 {
				turns := []turn{{send: randomBatch(random)}}
				replies := converse(direct, turns)
				sameReplies(t, converse(routed, turns), replies)
				if replies[len(replies)-1] == "ReadyForQuery I" && random.IntN(4) == 0 {
					moves[[]string{"planned", "sudden"}[random.IntN(2)]](r)
				}
			}
			if r.Stats().Moved == 0 {
				t.Fatal("the session never moved")
			}
		})
	}
}

func TestAPipelineLargerThanTheSocketBuffersRunsThroughSwitchovers(t *testing.T) {
	const batches = 2000
	r := newRig(t, router.Config{}, postgres)
	w, filler := logInWire(t, r.addr), strings.Repeat("x", 10_000)
	var pipeline []byte
	for n := range batches {
		for _, m := range batch(fmt.Sprintf("select %d, '%s'", n, filler)) {
			pipeline, _ = m.Encode(pipeline)
		}
	}
	sent := inBackground(func() error { _, err := w.conn.Write(pipeline); return err })
	var switched <-chan error
	for n := range batches {
		if n == 10 {
			switched = inBackground(func() error { moves["planned"](r); return nil })
		}
		w.expect("ParseComplete", "BindComplete", fmt.Sprintf("DataRow [%d ", n), "CommandComplete", "ReadyForQuery I")
	}
	check(t, <-sent)
	check(t, <-switched)
}

func TestLargeCopiesArriveIntact(t *testing.T) {
	r, table := newRig(t, router.Config{}, postgres), unique("lines")
	c := r.connect("")
	c.run("create unlogged table " + table + " (line text)")
	in := []byte(strings.Repeat("a line\n", 1000) + strings.Repeat("long", 5<<20) + "\n")
	_, err := c.CopyFrom(r.ctx, bytes.NewReader(in), "copy "+table+" from stdin")
	check(t, err)
	out := sha256.New()
	_, err = c.CopyTo(r.ctx, out, "copy (select line from "+table+" order by length(line)) to stdout")
	check(t, err)
	equal(t, "checksum", [sha256.Size]byte(out.Sum(nil)), sha256.Sum256(in))
	c.run("drop table " + table)
}

func TestNotificationsReachAnIdleClient(t *testing.T) {
	w := logInWire(t, newRig(t, router.Config{}, postgres).addr)
	converse(w, []turn{{send: messages{simple("listen news")}}})
	query(t, postgres, "notify news, 'hello'")
	w.expect("NotificationResponse hello")
}

func TestWorkSentJustBeforeTerminateStillRuns(t *testing.T) {
	table := newTable(t, postgres)
	w := logInWire(t, newRig(t, router.Config{}, postgres).addr)
	w.send(simple("insert into "+table+" select 1 from pg_sleep(0.05)"), &pgproto3.Terminate{})
	w.expect("CommandComplete INSERT 0 1", "ReadyForQuery I")
}
