// Package drill runs a seeded schedule of faults against a throw-away cluster,
// under writes, and judges what the clients were told. Healing only undoes the
// faults: the drill must never help the cluster with an operator's command.
package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// MaxFaults bounds a drill, whose history is held in memory, at about three hours.
const MaxFaults = 3000

// stallAfter is short enough for a stalled disk to be acted on within a round.
const stallAfter = "1s"

// Options says which drill to run.
type Options struct {
	// Seed fixes the faults and their timing. What the cluster does under them still varies.
	Seed     uint64
	Faults   int
	PGBindir string
	// Progress is told of each round.
	Progress io.Writer
}

type drill struct {
	*lab.Lab
	progress io.Writer
	ledger   *ledger.Ledger
	report   Report
	// What a round has set going, and its healing waits for.
	stopping []*lab.Server
	commands sync.WaitGroup
}

// Run returns an error only if there is no verdict. A broken promise is in the report.
func Run(ctx context.Context, options Options) (Report, error) {
	cluster, err := lab.Open(ctx, lab.Spec{
		Options: sandbox.Options{Isolated: true, Stallable: true}, PGBindir: options.PGBindir, Monitors: 3, Nodes: 3,
	})
	if err != nil {
		return Report{}, err
	}
	d := &drill{Lab: cluster, progress: options.Progress, report: Report{Seed: options.Seed}}
	d.say("Seed %d: %d faults on three monitors, three nodes of PostgreSQL %d and a router", options.Seed, options.Faults, d.Postgres.Major)
	err = d.run(ctx, schedule(options.Seed, options.Faults))
	if ctx.Err() != nil {
		err = errors.New("interrupted; the cluster is removed")
	} else if err != nil || !d.report.Passed {
		d.say("%s", d.Diagnosis(ctx))
	}
	return d.report, errors.Join(err, cluster.Close())
}

func (d *drill) run(ctx context.Context, rounds []round) error {
	ctx, cancel := context.WithCancel(ctx)
	defer d.commands.Wait()
	defer cancel()
	if err := d.start(ctx); err != nil {
		return fmt.Errorf("starting the cluster: %w", err)
	}
	defer d.ledger.Stop()
	for _, blows := range rounds {
		began := time.Now()
		if err := d.strike(ctx, blows); err != nil {
			return err
		}
		if err := d.recover(ctx, began); err != nil {
			d.report.Unsettled = err.Error()
			return nil
		}
	}
	return d.judge(ctx)
}

func (d *drill) start(ctx context.Context) error {
	if err := d.Start(ctx); err != nil {
		return err
	}
	_, setErr := d.Ctl(ctx, "set", "formation", "stall-after", stallAfter)
	routes, err := d.AllRoutes(ctx)
	if err = errors.Join(setErr, err); err == nil {
		d.ledger, err = ledger.Start(ctx, routes...)
	}
	return err
}

func (d *drill) judge(ctx context.Context) error {
	verdict, err := d.ledger.Audit(ctx, d.Router.Door().Connect)
	events, eventsErr := d.Events(ctx)
	for _, event := range events {
		if event.Type == fsm.EventPrimaryWritable {
			d.report.Reigns++
		}
	}
	d.report.Verdict, d.report.Passed = &verdict, verdict.Err() == nil
	return errors.Join(err, eventsErr)
}

func (d *drill) say(format string, args ...any) { _, _ = fmt.Fprintf(d.progress, format+"\n", args...) }
