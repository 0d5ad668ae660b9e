package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

var isolated = sandbox.Options{Isolated: true}

// A cluster is a lab whose errors fail a test.
type cluster struct {
	*lab.Lab
	t   testing.TB
	ctx context.Context
	// mark is the last event that an earlier scenario caused.
	mark fsm.Revision
}

// layOut makes a cluster, and starts nothing.
func layOut(t testing.TB, spec lab.Spec) *cluster {
	t.Helper()
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	spec.Programs = programs(t)
	l, err := lab.Open(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(l.Diagnosis(t.Context()))
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return &cluster{Lab: l, t: t, ctx: t.Context()}
}

func start(t testing.TB, spec lab.Spec) *cluster {
	t.Helper()
	c := layOut(t, spec)
	c.mend()
	return c
}

// scenario runs a subtest, and mends the cluster after it. A failure ends the whole test, so that its state is kept for the diagnosis.
func (c *cluster) scenario(name string, play func(*cluster)) {
	c.t.Helper()
	parent, _ := c.t.(*testing.T)
	if !parent.Run(name, func(t *testing.T) { c.play(t, play) }) {
		parent.FailNow()
	}
}

func (c *cluster) play(t testing.TB, play func(*cluster)) {
	own := &cluster{Lab: c.Lab, t: t, ctx: t.Context()}
	own.forgetEvents()
	play(own)
	if !t.Failed() {
		own.mend()
	}
}

// mend undoes every fault, and waits until the cluster is whole. It gives no command.
func (c *cluster) mend() {
	c.t.Helper()
	c.must(c.Heal())
	c.must(c.Start(c.ctx))
}

func (c *cluster) must(errs ...error) {
	c.t.Helper()
	if err := errors.Join(errs...); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) await(check func() error) {
	c.t.Helper()
	c.must(lab.Eventually(c.ctx, func(context.Context) error { return check() }))
}

// throughout checks again and again that something does not happen. A slow machine makes it see less, and never fail.
func (c *cluster) throughout(span time.Duration, check func() error) {
	c.t.Helper()
	end := time.Now().Add(span)
	c.await(func() error {
		c.t.Helper()
		c.must(check())
		return expect(time.Now().After(end), "still watching")
	})
}

func expect(holds bool, complaint string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(complaint, args...)
}

func (c *cluster) primary() (primary *lab.Node) {
	c.t.Helper()
	c.await(func() (err error) { primary, err = c.Primary(c.ctx, lab.DefaultFormation); return err })
	return primary
}

func (c *cluster) standbys() []*lab.Node {
	c.t.Helper()
	primary := c.primary()
	return slices.DeleteFunc(c.NodesOf(lab.DefaultFormation), func(n *lab.Node) bool { return n == primary })
}

// roles returns the primary and two standbys.
func (c *cluster) roles() (p, a, b *lab.Node) {
	c.t.Helper()
	standbys := c.standbys()
	return c.primary(), standbys[0], standbys[1]
}

// successor waits until a node other than old is the primary.
func (c *cluster) successor(old *lab.Node) (primary *lab.Node) {
	c.t.Helper()
	c.await(func() (err error) {
		primary, err = c.Primary(c.ctx, old.Formation)
		return errors.Join(err, expect(primary != old, "%s is still the primary", old.Name))
	})
	return primary
}

func (c *cluster) wantPrimary(want *lab.Node) {
	c.t.Helper()
	if got := c.primary(); got != want {
		c.t.Fatalf("the primary is %s, want %s", got.Name, want.Name)
	}
}

func (c *cluster) leader() (leader *lab.Monitor) {
	c.t.Helper()
	c.await(func() (err error) { leader, err = c.Leader(c.ctx); return err })
	return leader
}

func (c *cluster) addNode(formation fsm.FormationName) *lab.Node {
	c.t.Helper()
	n, err := c.AddNode(formation)
	c.must(err)
	return n
}

// crash kills hosts so that none of them sees another die.
func (c *cluster) crash(nodes ...*lab.Node) {
	c.t.Helper()
	for _, n := range nodes {
		c.must(n.Host.Freeze())
	}
	for _, n := range nodes {
		c.must(n.Crash(c.ctx))
	}
}
