package monitor_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func TestTheFenceCommandRunsUntilItSucceeds(t *testing.T) {
	t.Parallel()
	runs := filepath.Join(t.TempDir(), "runs")
	script := `echo "$PGBATON_FENCE_FORMATION $PGBATON_FENCE_NODE $PGBATON_FENCE_HOST $PGBATON_FENCE_PORT" >>'` + runs + `'
		case $(grep -c . '` + runs + `') in 1) exit 1;; 2) exec sleep 60;; esac`
	m := start(t, monitor.Config{FenceCommand: script, FenceTimeout: 2 * time.Second})
	c, ctx, keepers := dial(t, m.address), t.Context(), startFormation(t, m.address, "shop", "a", "b")
	for _, setting := range []fsm.Setting{{Key: "demote-timeout", Value: "1h"}, {Node: "b", Key: "replication-quorum", Value: "false"}} {
		_, err := c.Set(ctx, "shop", setting)
		must(t, err)
	}
	await(t, c, "shop", func(s fsm.Status) bool { return s.Settled && s.Quorum.K == 0 })
	lose(keepers[0], keepers[1])
	before := await(t, c, "shop", func(s fsm.Status) bool { return !s.Nodes[0].Reporting })

	risk, err := c.FailoverRisk(ctx, "shop")
	if logged := events(t, c, client.EventQuery{After: before.Revision}); err != nil || !strings.Contains(risk, "may be lost") || len(logged) > 0 {
		t.Fatalf("a dry run gave %q and %v, and logged %v", risk, err, logged)
	}
	_, _, err = c.Failover(ctx, "shop", true)
	must(t, err)
	await(t, c, "shop", ledByOtherThan("a"))

	ran, err := os.ReadFile(runs)
	must(t, err)
	fences := described(events(t, c, client.EventQuery{}), "PrimaryFenced")
	if string(ran) != strings.Repeat("shop a a.example 5432\n", 3) || len(fences) != 1 || !strings.Contains(fences[0], "command") {
		t.Fatalf("the command ran as %q, and the fences are %q", ran, fences)
	}
}
