// Package demo shows a switchover and a failover on a throw-away cluster,
// under writes. It prints only what it has measured.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

// Options says how to run the demo.
type Options struct {
	PGBindir string
	// Keep leaves the cluster up after a demo that succeeded.
	Keep bool
	// Story is where the demo is told, as it happens.
	Story io.Writer
}

// Report is what the demo measured.
type Report struct {
	Switchover Change `json:"switchover"`
	Failover   Change `json:"failover"`
	// Verdict covers all the writes.
	ledger.Verdict
	Kept *Kept `json:"kept,omitempty"`
}

// Change is one change of primary, as the router's clients saw it.
type Change struct {
	From string `json:"from"`
	To   string `json:"to"`
	ledger.Tally
}

// Kept says how to reach a cluster that was left up, and how to remove it.
type Kept struct {
	Monitor string `json:"monitor"`
	Router  string `json:"router"`
	Dir     string `json:"dir"`
	// PID is the process that removes the cluster at SIGTERM.
	PID int `json:"pid"`
}

// breather is how long the demo writes undisturbed, so that a person can follow it.
const breather = time.Second

type demo struct {
	*lab.Lab
	story  story
	ledger *ledger.Ledger
	told   fsm.Revision
}

// Run runs the demo. It fails if a write was lost or duplicated.
func Run(ctx context.Context, options Options) (report Report, err error) {
	cluster, err := lab.Open(ctx, lab.Spec{PGBindir: options.PGBindir, Monitors: 1, Nodes: 3})
	if err != nil {
		return report, err
	}
	d := &demo{Lab: cluster, story: story{options.Story}}
	if report, err = d.play(ctx); err == nil && options.Keep {
		return report, d.keep(&report)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted; the cluster is removed")
	} else if err != nil {
		err = fmt.Errorf("%w\n%s", err, cluster.Diagnosis(ctx))
	}
	if err = errors.Join(err, cluster.Close()); err == nil {
		d.story.farewell()
	}
	return report, err
}

func (d *demo) play(ctx context.Context) (report Report, err error) {
	if err = d.start(ctx); err != nil {
		return report, err
	}
	d.story.chapter("Writing through the router: two clients, a row every 20 ms each, never retried")
	if d.ledger, err = ledger.Start(ctx, d.RouterRoute()); err != nil {
		return report, err
	}
	defer d.ledger.Stop()
	d.story.line("%s", d.Router.Door().URI)
	if report.Switchover, err = d.change(ctx, d.switchOver); err != nil {
		return report, err
	}
	if report.Failover, err = d.change(ctx, d.killPrimary); err != nil {
		return report, err
	}
	if report.Verdict, err = d.audit(ctx); err != nil {
		return report, err
	}
	d.story.summary(report)
	return report, report.Err()
}

func (d *demo) start(ctx context.Context) error {
	d.story.chapter("Starting a monitor, three nodes of PostgreSQL %d and a router", d.Postgres.Major)
	if err := d.Start(ctx); err != nil {
		return err
	}
	return d.showState(ctx)
}

func (d *demo) audit(ctx context.Context) (ledger.Verdict, error) {
	d.story.chapter("Reading every row back")
	verdict, err := d.ledger.Audit(ctx, d.Router.Door().Connect)
	return verdict, errors.Join(err, d.showState(ctx))
}

func (d *demo) showState(ctx context.Context) error {
	table, err := d.Ctl(ctx, "show", "state")
	d.story.quote(table)
	return err
}

func (d *demo) keep(report *Report) error {
	pid, err := d.Detach()
	if err != nil {
		return errors.Join(err, d.Close())
	}
	report.Kept = &Kept{Monitor: d.MonitorList(), Router: d.Router.Door().URI, Dir: d.Dir, PID: pid}
	d.story.invitation(*report.Kept, d.CtlEnv())
	return nil
}
