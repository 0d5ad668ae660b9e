package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab"
)

// A blow makes the primary lose its role.
type blow func(ctx context.Context, primary *lab.Node) error

func (d *demo) switchOver(ctx context.Context, _ *lab.Node) error {
	d.story.chapter("A planned change: ctl perform switchover")
	_, err := d.Ctl(ctx, "perform", "switchover")
	return err
}

func (d *demo) killPrimary(_ context.Context, primary *lab.Node) error {
	d.story.chapter("A crash: kill -9 to the PostgreSQL of %s, the primary", primary.Name)
	return primary.KillPostgres()
}

func (d *demo) change(ctx context.Context, strike blow) (Change, error) {
	before, err := d.breathe(ctx)
	if err != nil {
		return Change{}, err
	}
	began := time.Now()
	if err := strike(ctx, before); err != nil {
		return Change{}, err
	}
	after, err := d.awaitSuccessor(ctx, before)
	if err != nil {
		return Change{}, err
	}
	change := Change{From: before.Name, To: after.Name, Tally: d.ledger.Tally(lab.ViaRouter, began)}
	steps, err := d.untold(ctx)
	d.story.change(change, steps)
	return change, err
}

// breathe returns the primary, and passes over the events so far.
func (d *demo) breathe(ctx context.Context) (*lab.Node, error) {
	select {
	case <-ctx.Done():
	case <-time.After(breather):
	}
	_, eventsErr := d.untold(ctx)
	primary, err := d.Primary(ctx, lab.DefaultFormation)
	return primary, errors.Join(eventsErr, err)
}

// awaitSuccessor first waits on the writers, which unlike ctl takes no processor from the failover.
func (d *demo) awaitSuccessor(ctx context.Context, old *lab.Node) (*lab.Node, error) {
	now := time.Now()
	if err := lab.Eventually(ctx, func(context.Context) error { return d.ledger.WritingSince(now) }); err != nil {
		return nil, err
	}
	if err := d.Settle(ctx); err != nil {
		return nil, err
	}
	primary, err := d.Primary(ctx, lab.DefaultFormation)
	if primary == old {
		return nil, fmt.Errorf("%s is still the primary", old.Name)
	}
	return primary, err
}

// untold returns the events since its last call.
func (d *demo) untold(ctx context.Context) (fresh []lab.Event, err error) {
	events, err := d.Events(ctx)
	for _, event := range events {
		if event.Revision > d.told {
			fresh, d.told = append(fresh, event), event.Revision
		}
	}
	return fresh, err
}
