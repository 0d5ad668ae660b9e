package monitor_test

import (
	"fmt"
	"log/slog"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

// BenchmarkFailover is the monitor's share of a failover: every decision and append, with keepers that take no time.
func BenchmarkFailover(b *testing.B) {
	m := start(b, monitor.Config{Logger: slog.New(slog.DiscardHandler)})
	c := dial(b, m.address)
	startFormation(b, m.address, "default", "a", "b", "c")
	for b.Loop() {
		outcome, _, err := c.Failover(b.Context(), "default", false)
		must(b, err)
		await(b, c, "default", func(s fsm.Status) bool { return s.Epoch > outcome.Epoch && s.Primary != "" })
		b.StopTimer()
		await(b, c, "default", settledWith(3))
		b.StartTimer()
	}
}

// BenchmarkThousandKeepers counts the cores that a monitor and a thousand idle keepers' streams use together.
func BenchmarkThousandKeepers(b *testing.B) {
	m := start(b, monitor.Config{Logger: slog.New(slog.DiscardHandler)})
	var last *keeper
	for i := range 250 {
		last = startFormation(b, m.address, fsm.FormationName(fmt.Sprint("f", i)), "a", "b", "c", "d")[0]
	}
	before := processorTime(b)
	for b.Loop() {
		last.awaitRenewal(b)
	}
	b.ReportMetric(float64(processorTime(b)-before)/float64(b.Elapsed()), "cores")
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
