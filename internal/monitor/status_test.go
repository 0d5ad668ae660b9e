package monitor_test

import (
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func TestAWatchDoesNotGoByReportsFromBeforeItBegan(t *testing.T) {
	t.Parallel()
	alone := start(t, monitor.Config{})
	keepers := startFormation(t, alone.address, "default", "a", "b", "c")
	keepers[2].stop()
	await(t, dial(t, alone.address), "default", func(s fsm.Status) bool {
		if s.Settled {
			t.Error("the formation is called settled with a keeper gone")
		}
		return !s.Nodes[2].Reporting
	})
}
