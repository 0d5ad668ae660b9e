package test

import (
	"slices"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab"
)

const runsPerPause = 5

// BenchmarkPause reports the longest time without an acknowledged write
// through the router. It includes the 20 ms that a writer rests between two.
func BenchmarkPause(b *testing.B) {
	for _, row := range []struct {
		name   string
		spec   lab.Spec
		ordeal ordeal
		async  bool
	}{
		{name: "TenSwitchovers", spec: threeNodes, ordeal: tenSwitchovers},
		{name: "PostgresKilled", spec: threeNodes, ordeal: killedPostgres},
		{name: "PrimaryFrozen", spec: threeNodes, ordeal: frozenPrimary},
		{name: "PrimaryCutOff", spec: threeNodes, ordeal: unpluggedPrimary},
		{name: "PairPrimaryFrozen", spec: twoNodes, ordeal: frozenPrimary},
		{name: "PairPrimaryCutOff", spec: twoNodes, ordeal: unpluggedPrimary},
		{name: "NoQuorumForced", spec: threeNodes, ordeal: forcedFailover, async: true},
		{name: "NoQuorumMaxDataLoss", spec: threeNodes, ordeal: toleratedLoss, async: true},
		{name: "StandbyDies", spec: threeNodes, ordeal: deadStandby},
		{name: "MonitorDies", spec: threeNodes, ordeal: deadMonitors},
		{name: "LeaderLost", spec: threeMonitors, ordeal: lostLeader},
		{name: "LeaderAndPrimaryLost", spec: threeMonitors, ordeal: lostLeaderAndPrimary},
	} {
		b.Run(row.name, func(b *testing.B) {
			c := layOut(b, row.spec)
			if row.async {
				withoutQuorum(c)
			}
			c.mend()
			reportPauses(b, c, row.ordeal)
		})
	}
}

func reportPauses(b *testing.B, c *cluster, o ordeal) {
	var pauses []time.Duration
	for b.Loop() {
		for range runsPerPause {
			c.play(b, func(c *cluster) { pauses = append(pauses, o(c).LongestPause) })
		}
	}
	slices.Sort(pauses)
	b.ReportMetric(0, "ns/op") // Leaves that column out.
	b.ReportMetric(float64(pauses[len(pauses)/2].Milliseconds()), "median-pause-ms")
	b.ReportMetric(float64(pauses[len(pauses)-1].Milliseconds()), "worst-pause-ms")
}
