package lab

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// Patience bounds every wait. It is generous, because a busy machine is not a failure.
const Patience = 90 * time.Second

// Looks come quickly at first, and then rarely enough to leave the processors to the cluster.
const firstLook, slowestLook = 10 * time.Millisecond, 250 * time.Millisecond

// Eventually repeats check until it passes. After Patience it returns the last complaint.
func Eventually(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("still so after %s", Patience))
	defer cancel()
	var complaint error
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		select {
		case <-ctx.Done():
			return errors.Join(complaint, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

// Settle waits until every monitor votes, and every formation has a primary
// with all its other nodes streaming from it. It gives up early if a server has ended.
func (l *Lab) Settle(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	defer func() { cancel(nil); <-watched }()
	go func() { defer close(watched); l.watchServers(ctx, cancel) }()

	if err := Eventually(ctx, l.monitorsReady); err != nil {
		return err
	}
	for _, formation := range l.formations() {
		if err := Eventually(ctx, func(ctx context.Context) error { return l.settled(ctx, formation) }); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) watchServers(ctx context.Context, abort context.CancelCauseFunc) {
	for ctx.Err() == nil {
		for _, s := range l.servers {
			if s.process != nil && !s.Running() {
				abort(fmt.Errorf("%s has ended:\n%s", s.Name, tail(s.Log(), 5)))
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(slowestLook):
		}
	}
}

func (l *Lab) formations() (names []fsm.FormationName) {
	for _, n := range l.Nodes {
		if l.NodesOf(n.Formation)[0] == n {
			names = append(names, n.Formation)
		}
	}
	return names
}

// settled asks the servers too, because just after a fault the monitor's picture is that of before.
func (l *Lab) settled(ctx context.Context, formation fsm.FormationName) error {
	nodes := l.NodesOf(formation)
	wait := []string{"wait", "--formation", string(formation), "--nodes", strconv.Itoa(len(nodes)), "--timeout", (Patience / 3).String()}
	if _, err := l.Ctl(ctx, wait...); err != nil {
		return err
	}
	primary, err := l.Primary(ctx, formation)
	if err != nil {
		return err
	}
	const senders = `SELECT count(*) FROM pg_stat_replication
		WHERE state = 'streaming' AND application_name LIKE 'pgbaton\_%' AND NOT pg_is_in_recovery()`
	streaming, err := primary.Query(ctx, senders)
	if err == nil && streaming != strconv.Itoa(len(nodes)-1) {
		return fmt.Errorf("%s has %s of its %d standbys", primary.Name, streaming, len(nodes)-1)
	}
	return err
}
