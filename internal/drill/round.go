package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab"
)

// A cast says who has each role.
type cast map[role]*lab.Server

func (c cast) name(r role) string {
	if r == primary || r == leader {
		return fmt.Sprintf("%s (%s)", c[r].Name, r)
	}
	return c[r].Name
}

func (d *drill) currentCast(ctx context.Context) (c cast, err error) {
	var head *lab.Node
	var chief *lab.Monitor
	err = lab.Eventually(ctx, func(ctx context.Context) (err error) {
		if head, err = d.Primary(ctx, lab.DefaultFormation); err == nil {
			chief, err = d.Leader(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	standbys, followers := without(d.Nodes, head), without(d.Monitors, chief)
	return cast{
		primary: head.Server, standbyA: standbys[0].Server, standbyB: standbys[1].Server,
		leader: chief.Server, followerA: followers[0].Server, followerB: followers[1].Server, router: d.Router.Server,
	}, nil
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(other T) bool { return other == one })
}

func (d *drill) strike(ctx context.Context, blows round) error {
	c, err := d.currentCast(ctx)
	if err != nil {
		return err
	}
	for _, b := range blows {
		d.report.Faults++
		what := b.describe(c.name(b.victim), c.name(b.peer))
		d.say("%s %4d  %s", time.Now().Format("15:04:05.000"), d.report.Faults, what)
		if err := b.fault.strike(ctx, aim{drill: d, victim: c[b.victim], peer: c[b.peer], cast: c}); err != nil {
			return fmt.Errorf("the drill could not %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(b.lasts):
		}
	}
	return nil
}

// recover heals, and then requires the cluster to settle and every route to take writes.
func (d *drill) recover(ctx context.Context, began time.Time) error {
	healed := time.Now()
	if err := d.heal(ctx); err != nil {
		return err
	}
	settled := time.Now()
	if err := lab.Eventually(ctx, func(context.Context) error { return d.ledger.WritingSince(settled) }); err != nil {
		return err
	}
	took, writes := time.Since(healed), d.ledger.Tally(lab.ViaRouter, began)
	d.report.SlowestRecovery = max(d.report.SlowestRecovery, took)
	d.say("%s       healed; whole after %.1f s. Through the router: a pause of %.2f s, %d failed",
		healed.Format("15:04:05.000"), took.Seconds(), writes.LongestPause.Seconds(), writes.Failed)
	return nil
}

func (d *drill) heal(ctx context.Context) error {
	err := d.Heal()
	for _, server := range d.stopping {
		_, waitErr := server.Wait(ctx)
		err = errors.Join(err, waitErr)
	}
	d.stopping = nil
	if err = errors.Join(err, d.Revive()); err != nil {
		return err
	}
	d.commands.Wait()
	return d.Settle(ctx)
}
