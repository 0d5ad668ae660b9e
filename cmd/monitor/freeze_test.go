package main

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

func runGroup(t testing.TB) []process {
	first := run(t, t.TempDir())
	first.register(t)
	return []process{first, run(t, t.TempDir(), "--join", first.address), run(t, t.TempDir(), "--join", first.address)}
}

// awaitWhole returns the leader once every member votes and answers it.
func awaitWhole(t testing.TB, group []process) process {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		members, err := group[0].Members(t.Context())
		must(t, err)
		members = slices.DeleteFunc(members, func(m client.Member) bool { return !m.Voter || !*m.Answering })
		if i := slices.IndexFunc(members, func(m client.Member) bool { return m.Leader }); i >= 0 && len(members) == len(group) {
			return group[slices.IndexFunc(group, func(p process) bool { return p.address == members[i].Address })]
		}
	}
	t.Fatal("the group is not whole")
	return process{}
}

// freeze leaves a process's sockets open and unanswered, as when its host vanishes.
func (p process) freeze(t testing.TB) {
	must(t, p.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(p.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil)
	must(t, err)
}

func (p process) set(t testing.TB, stallAfter string) client.Outcome {
	outcome, err := p.Set(t.Context(), "default", fsm.Setting{Key: "stall-after", Value: stallAfter})
	must(t, err)
	return outcome
}

func TestAFrozenLeaderIsReplacedAndFollowsWhenItThaws(t *testing.T) {
	group := runGroup(t)
	leader := awaitWhole(t, group)
	leader.freeze(t)
	meanwhile := group[0].set(t, "7s")
	must(t, leader.Process.Signal(syscall.SIGCONT))
	if next := leader.set(t, "8s"); next.Before != meanwhile.Revision {
		t.Fatalf("revision %d was logged during the freeze, and the next command was decided on %d", meanwhile.Revision, next.Before)
	}
	awaitWhole(t, group)
}

// BenchmarkLeaderLoss runs from the freeze of the leader to the next logged command.
func BenchmarkLeaderLoss(b *testing.B) {
	group := runGroup(b)
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		leader := awaitWhole(b, group)
		leader.freeze(b)
		b.StartTimer()
		began := time.Now()
		group[0].set(b, "7s")
		longest = max(longest, time.Since(began))
		must(b, leader.Process.Signal(syscall.SIGCONT))
		leader.set(b, "8s")
	}
	b.ReportMetric(float64(longest.Milliseconds()), "longest-ms")
}

// BenchmarkRestart runs from the start of a killed monitor until it leads.
func BenchmarkRestart(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		p := run(b, dir)
		p.logs(b, "this monitor leads")
		must(b, p.Process.Kill())
		_ = p.Wait()
	}
}
