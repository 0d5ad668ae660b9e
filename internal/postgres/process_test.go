package postgres

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

func (n *node) signal(pid int, signal syscall.Signal) {
	n.t.Helper()
	process := n.verified(pid)
	if process == nil {
		n.t.Fatalf("%d is no process of the server", pid)
	}
	check(n.t, process.Signal(signal))
}

func (n *node) pidOf(backendType string) int {
	n.t.Helper()
	pid, err := strconv.Atoi(n.sql(`SELECT pid FROM pg_stat_activity WHERE backend_type = '` + backendType + `'`))
	check(n.t, err)
	return pid
}

func (n *node) isGone() {
	n.t.Helper()
	if left := serverProcesses(n.config.PGData); n.Running() || len(left) > 0 {
		n.t.Fatalf("running: %v; processes left: %v", n.Running(), left)
	}
}

func TestOneServersLife(t *testing.T) {
	a := founder(t)
	a.answers(`SELECT pg_encoding_to_char(encoding) || current_setting('data_checksums') FROM pg_database WHERE datname = `+literal(database), "UTF8on")

	t.Log("a new keeper adopts it, and notices a dead postmaster only once a suspended child is gone too")
	a.Close()
	adopter, err := Open(a.ctx, a.config)
	check(t, err)
	a.Server = adopter
	a.signal(a.pidOf("checkpointer"), syscall.SIGSTOP)
	a.signal(a.PID(), syscall.SIGKILL)
	select {
	case <-a.Exits():
	case <-a.ctx.Done():
		t.Fatal("the exit was not noticed")
	}
	a.isGone()

	t.Log("it comes back in recovery, whatever was left lying about")
	a.write(promoteSignal, "")
	a.write("pg_wal/00000002.history", placeholder)
	if end := a.detach(); end.Timeline != 1 || !a.observe().InRecovery {
		t.Fatalf("it ends at %s; %+v", end, a.observe())
	}

	t.Log("a frozen server is killed, and a stranger in its directory is not")
	stranger := exec.CommandContext(t.Context(), "sleep", "600")
	stranger.Dir = a.config.PGData
	check(t, stranger.Start())
	for _, pid := range serverProcesses(a.config.PGData) {
		if process := a.verified(pid); process != nil { // the backend of a closed session may be leaving
			_ = process.Signal(syscall.SIGSTOP)
		}
	}
	check(t, a.Kill(a.ctx))
	a.isGone()
	check(t, stranger.Process.Signal(syscall.SIGTERM))
	failsWith(t, stranger.Wait(), "terminated")

	t.Log("a start that fails says why")
	a.write(autoFile, "shared_buffers = 'lots'\n")
	check(t, a.Start(a.ctx))
	failsWith(t, a.awaitReady(a.ctx), "shared_buffers")
}

func TestWhatOpenSessionsHideIsSeen(t *testing.T) {
	a := founder(t)
	a.observe()

	t.Log("a postmaster that hangs")
	a.signal(a.PID(), syscall.SIGSTOP)
	var stalled time.Duration
	a.ProbePostmaster(a.ctx, func(waited time.Duration) {
		if stalled = waited; waited == 3*stallTick {
			a.signal(a.PID(), syscall.SIGCONT)
		}
	})
	if stalled < 3*stallTick {
		t.Fatalf("the knock returned after %s", stalled)
	}

	t.Log("an override of the quorum")
	check(t, a.CheckQuorumOverrides())
	a.sql(`ALTER SYSTEM SET synchronous_commit = local`)
	failsWith(t, a.CheckQuorumOverrides(), "synchronous_commit")

	t.Log("a smart shutdown, which waits for our sessions for ever")
	if a.StoppingUnasked() != 0 {
		t.Fatal("it is stopping already")
	}
	a.signal(a.PID(), syscall.SIGTERM)
	a.eventually("seeing it stop", func() bool { return a.StoppingUnasked() == a.PID() })
	a.observe()
	check(t, a.Stop(a.ctx))
}

func TestAPrimaryThatCrashedAmidManySubtransactionsOpensInRecovery(t *testing.T) {
	a := founder(t)
	a.sql(`INSERT INTO rows VALUES (1)`)
	open, err := a.dialLocal(a.ctx, plainSession)
	check(t, err)
	defer hangUp(open)
	_, err = query(a.ctx, open, `BEGIN;`+strings.Repeat(`SAVEPOINT s; INSERT INTO public.rows VALUES (666);`, 100))
	check(t, errors.Join(err, a.Checkpoint(a.ctx), a.Kill(a.ctx)))
	check(t, a.Start(a.ctx))
	a.eventually("seeing it closed", a.Closed)
	if ended, err := a.EndTimeline(a.ctx, 2); ended || err != nil || !a.Running() {
		t.Fatalf("another node's timeline was ended: %v, %v", ended, err)
	}
	if ended, err := a.EndTimeline(a.ctx, 1); !ended || err != nil || !exists(a.dataPath(standbySignal)) {
		t.Fatalf("its own timeline was not ended: %v, %v", ended, err)
	}
	if end := a.detach(); end.Timeline != 1 || !a.observe().InRecovery {
		t.Fatalf("it ends at %s; %+v", end, a.observe())
	}
	a.holds("1")
}

func TestOurOwnSQLOutlastsTheOperatorsSettings(t *testing.T) {
	a := founder(t)
	check(t, a.Stop(a.ctx))
	a.write(autoFile, "statement_timeout = 1\ndefault_transaction_read_only = on\nmax_connections = 5\n")

	t.Log("a limit that is too low for recovery stops one start only")
	check(t, a.Start(a.ctx))
	failsWith(t, a.awaitReady(a.ctx), "insufficient parameter settings")
	a.detach()
	check(t, a.Promote(a.ctx, 2))
	a.sql(`SELECT pg_sleep(0.05)`)

	t.Log("with every connection taken, it is still observed, and shows signs of life")
	for {
		conn, err := a.dial(a.ctx, a.source().Address, plainSession)
		if sqlState(err) == tooManyConnections {
			break
		}
		check(t, err)
		defer hangUp(conn)
	}
	probe := a.Probe(a.source().Address)
	defer probe.Close()
	if a.observe().InRecovery || !probe.Answers(a.ctx) {
		t.Fatal("a full primary went unrecognised")
	}

	t.Log("an override is never taken for applied")
	a.write(autoFile, "synchronous_standby_names = ''\n")
	failsWith(t, a.Configure(a.ctx, Settings{Quorum: Quorum{K: 1}}), "RESET synchronous_standby_names")

	check(t, a.Kill(a.ctx))
	if probe.Answers(a.ctx) {
		t.Fatal("a dead server answered")
	}
}

func TestAQuorumIsConfirmedOnlyOnceCommitsWait(t *testing.T) {
	a := founder(t)
	b := a.standby("b")
	quorum := Quorum{K: 1, Members: []fsm.SlotName{b.slot}}

	checkpointer := a.pidOf("checkpointer")
	a.signal(checkpointer, syscall.SIGSTOP)
	check(t, a.Configure(a.ctx, Settings{Quorum: quorum}))
	brief, cancel := context.WithTimeout(a.ctx, 500*time.Millisecond)
	defer cancel()
	if at, err := a.Confirm(brief, quorum); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("confirmed at %s, %v, while the checkpointer was suspended", at, err)
	}
	a.signal(checkpointer, syscall.SIGCONT)
	at, err := a.Confirm(a.ctx, quorum)
	check(t, err)
	a.eventually("the standby's reply", func() bool {
		standbys := a.observe().Standbys
		return len(standbys) == 1 && standbys[0].Name == b.slot && standbys[0].Flushed >= at.LSN && standbys[0].Replied.Unix() > 0
	})

	t.Log("a standby's slots advance, and only ours are dropped")
	b.sql(`SELECT pg_create_physical_replication_slot('backup', true)`)
	b.reach(a)
	check(t, b.KeepSlots(b.ctx, []fsm.SlotName{a.slot}))
	check(t, b.TendSlots(b.ctx, Reached{a.slot: at.LSN}))
	b.answers(`SELECT string_agg(slot_name, ',' ORDER BY slot_name) FROM pg_replication_slots`, "backup,"+string(a.slot))
	b.answers(`SELECT restart_lsn FROM pg_replication_slots WHERE slot_name <> 'backup'`, at.LSN.String())

	t.Log("in an election, replay waits for no query")
	b.answers(`SHOW max_standby_streaming_delay`, "30s")
	check(t, b.Configure(b.ctx, Settings{Upstream: a.source().Address, Slot: b.slot, Hurry: true}))
	b.answers(`SHOW max_standby_streaming_delay`, "0")

	t.Log("the end of WAL counts what was acknowledged but not replayed")
	b.sql(`SELECT pg_wal_replay_pause()`)
	a.sql(`SET synchronous_commit = on; INSERT INTO rows VALUES (1)`)
	b.detach()
	b.holds("1")
}

func TestAnInterruptedCopyIsMadeAgain(t *testing.T) {
	a, b := founder(t), newNode(t, "b")
	interrupted, interrupt := context.WithCancel(b.ctx)
	defer interrupt()
	if err := b.Clone(interrupted, a.source(), func(_, _ fsm.Bytes) { interrupt() }); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(b.config.PGData); len(entries) > 0 {
		t.Fatalf("left behind: %v", entries)
	}
	stranger := a.source()
	stranger.SystemID++
	failsWith(t, b.Clone(b.ctx, stranger, quietly), "not the formation's")
	check(t, b.Clone(b.ctx, a.source(), quietly))
	b.follow(a)

	t.Log("a standby whose WAL is gone from the upstream is told so")
	b.detach()
	check(t, a.KeepSlots(a.ctx, nil))
	a.write(autoFile, "wal_keep_size = 0\n")
	check(t, a.Configure(a.ctx, Settings{}))
	a.eventually("WAL to be removed", func() bool {
		a.sql(`INSERT INTO rows VALUES (1); SELECT pg_switch_wal()`)
		check(t, a.Checkpoint(a.ctx))
		relation, err := b.Compare(b.ctx, a.source(), b.detach())
		check(t, err)
		return relation == Outrun
	})
}
