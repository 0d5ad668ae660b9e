package monitor_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func ledByOtherThan(old fsm.NodeName) func(fsm.Status) bool {
	return func(s fsm.Status) bool { return s.Primary != "" && s.Primary != old }
}

func TestKeepersAreAssignedRenewedAndToldOfEachOther(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	for _, k := range startFormation(t, m.address, "default", "a", "b", "c") {
		k.awaitRenewal(t)
		eventually(t, "three positions", func() bool { return len(k.orders().Positions) == 3 })
		if a := k.orders().Assignment; a.Node != k.registration.Name || len(a.Peers) != 2 || !slices.Equal(a.Admitted, []string{"127.0.0.1"}) {
			t.Errorf("%s was assigned %+v", k.registration.Name, a)
		}
	}
}

func TestAnIdleFormationAppendsNothingAndARestartKeepsAll(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, keepers := dial(t, m.address), startFormation(t, m.address, "default", "a", "b")
	before := events(t, c, client.EventQuery{})
	m.stop()
	start(t, m.config)
	for range 8 { // Longer than unhealthy-after.
		keepers[0].awaitRenewal(t)
	}
	await(t, c, "default", settledWith(2))
	if after := events(t, c, client.EventQuery{}); !reflect.DeepEqual(before, after) {
		t.Fatalf("the history was %v\nand is %v", before, after)
	}
}

func TestASilentPrimaryIsReplacedAndThePastCanStillBeSeen(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, keepers := dial(t, m.address), startFormation(t, m.address, "default", "a", "b", "c")
	last := events(t, c, client.EventQuery{Last: 1})[0]
	lose(keepers[0], keepers[1:]...)
	await(t, c, "default", ledByOtherThan("a"))
	for _, at := range []client.At{{Revision: last.Revision}, {Time: last.Time}} {
		past, err := c.Status(t.Context(), "default", at)
		if err != nil || past[0].Primary != "a" || past[0].Revision != last.Revision {
			t.Errorf("at %v: %+v, %v", at, past, err)
		}
	}
	_, err := c.Status(t.Context(), "default", client.At{Revision: 1 << 40})
	wantError(t, err, "there is no revision")
}

func TestFollowedEventsComeOnceEachAcrossARestart(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c := dial(t, m.address)
	startFormation(t, m.address, "default", "a")
	seen := make(chan client.Event, 1000)
	background(t, func(ctx context.Context) {
		_ = c.Events(ctx, client.EventQuery{Follow: true}, func(e client.Event) bool { seen <- e; return false })
	})
	eventually(t, "the first events", func() bool { return len(seen) > 0 })
	m.stop()
	start(t, m.config)
	outcome, err := c.Set(t.Context(), "default", fsm.Setting{Key: "stall-after", Value: "7s"})
	must(t, err)
	eventually(t, "the new event", func() bool { return len(seen) >= int(outcome.Revision) })
	for revision := range outcome.Revision {
		if e := <-seen; e.Revision != revision+1 || (e.Actor == "tester") != (e.Revision == outcome.Revision) {
			t.Fatalf("event %d is %+v", revision+1, e)
		}
	}
}

func TestCommandsTakeEffect(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, ctx := dial(t, m.address), t.Context()
	startFormation(t, m.address, "default", "a", "b", "c")
	done := func(_ client.Outcome, err error) { t.Helper(); must(t, err) }
	assigned := func(state fsm.State) func(fsm.Status) bool {
		return func(s fsm.Status) bool { return s.Settled && s.Nodes[2].Assigned == state }
	}
	done(c.Set(ctx, "default", fsm.Setting{Node: "c", Key: "candidate-priority", Value: "0"}))
	done(c.HandOver(ctx, "default", "a"))
	await(t, c, "default", func(s fsm.Status) bool { return s.Settled && s.Primary == "b" })
	_, _, err := c.Failover(ctx, "default", false)
	must(t, err)
	await(t, c, "default", func(s fsm.Status) bool { return s.Settled && s.Epoch == 3 })
	done(c.SetMaintenance(ctx, "default", "c", true))
	await(t, c, "default", assigned(fsm.Maintenance))
	done(c.SetMaintenance(ctx, "default", "c", false))
	await(t, c, "default", assigned(fsm.Secondary))
	done(c.DropNode(ctx, "default", "c"))
	await(t, c, "default", settledWith(2))
}

func TestRefusalsSayWhyAndChangeNothing(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, ctx := dial(t, m.address), t.Context()
	startFormation(t, m.address, "default", "a")
	before := events(t, c, client.EventQuery{})
	refused := func(grounds fsm.Grounds, text string) func(client.Outcome, error) {
		return func(_ client.Outcome, err error) {
			t.Helper()
			if wantError(t, err, text); !client.Refused(err, grounds) {
				t.Errorf("%v is not on grounds %d", err, grounds)
			}
		}
	}
	refused(fsm.NotNow, "has no standby")(c.Switchover(ctx, "default", ""))
	refused(fsm.NotNow, "not the primary")(c.HandOver(ctx, "default", "b"))
	refused(fsm.Unknown, `no formation "other"`)(c.Switchover(ctx, "other", ""))
	refused(fsm.Unknown, `no node "z"`)(c.DropNode(ctx, "default", "z"))
	refused(fsm.Invalid, "not a formation name")(c.Recover(ctx, "no good"))
	refused(fsm.Invalid, "no setting")(c.Set(ctx, "default", fsm.Setting{Key: "\xff" + strings.Repeat("x", 1<<20)}))
	huge := newKeeper("default", "b").registration
	huge.Database = strings.Repeat("x", 1<<20)
	refused(fsm.NotNow, "larger than max")(client.Outcome{}, c.Register(ctx, huge))
	_, err := c.Status(ctx, "other", client.At{})
	refused(fsm.Unknown, `no formation "other"`)(client.Outcome{}, err)
	if after := events(t, c, client.EventQuery{}); len(after) != len(before) {
		t.Fatalf("refusals logged %v", after[len(before):])
	}
}

func TestManyFormationsFailOverApart(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{Logger: slog.New(slog.DiscardHandler)})
	c := dial(t, m.address)
	var formations [][]*keeper
	for i := range 20 {
		formations = append(formations, startFormation(t, m.address, fsm.FormationName(fmt.Sprintf("f%02d", i)), "a", "b"))
	}
	for _, keepers := range formations[:10] {
		lose(keepers[0], keepers[1])
	}
	for _, keepers := range formations[:10] {
		await(t, c, keepers[0].registration.Formation, ledByOtherThan("a"))
	}
	statuses, err := c.Status(t.Context(), "", client.At{})
	if err != nil || len(statuses) != 20 || slices.ContainsFunc(statuses[10:], func(s fsm.Status) bool { return s.Epoch != 1 }) {
		t.Fatalf("got %+v, %v", statuses, err)
	}
	for i, e := range events(t, c, client.EventQuery{}) {
		if e.Revision != fsm.Revision(i+1) {
			t.Fatalf("event %d has revision %d", i+1, e.Revision)
		}
	}
}
