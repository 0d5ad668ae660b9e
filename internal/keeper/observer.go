package keeper

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

const (
	// lookTimeout is when a question is given up, and its connection with it.
	lookTimeout = 2 * time.Second
	// slowLook is when a question that is still open counts as unanswered.
	slowLook = 2 * fsm.Heartbeat
)

// request numbers the times that the loop has asked for a look.
type request uint64

// look is a set of facts, all gathered after a request was made.
type look struct {
	facts plan.Facts
	after request
	// refusal is the error with which the server answered, if it did.
	refusal error
}

// observer looks at the server on the loop's behalf, so that the loop never waits for it.
type observer struct {
	server  *postgres.Server
	asked   atomic.Uint64
	wake    chan struct{}
	looks   chan look
	last    plan.Facts
	refusal error
}

func newObserver(server *postgres.Server, cluster postgres.Cluster) *observer {
	return &observer{
		server: server, wake: make(chan struct{}, 1), looks: make(chan look),
		last: plan.Facts{SystemID: cluster.SystemID, MajorVersion: int(cluster.Major)},
	}
}

func (o *observer) ask() request {
	number := o.asked.Add(1)
	select {
	case o.wake <- struct{}{}:
	default:
	}
	return request(number)
}

func (o *observer) run(ctx context.Context) {
	for {
		select {
		case <-o.wake:
		case <-o.server.Exits():
		case <-ctx.Done():
			return
		}
		after := request(o.asked.Load())
		facts := o.look(ctx)
		select {
		case o.looks <- look{facts, after, o.refusal}:
		case <-ctx.Done():
		}
	}
}

func (o *observer) look(ctx context.Context) plan.Facts {
	o.server.Adopt()
	o.refusal = nil
	for { // An answer counts only if the server is still the one that was asked.
		pid := o.server.PID()
		if pid == 0 {
			o.last = o.stopped()
			return o.last
		}
		if facts := o.running(ctx, pid); o.server.PID() == pid {
			o.last = facts
			return facts
		}
	}
}

// stopped counts a directory that cannot be started as holding no cluster. A clone moves it aside.
func (o *observer) stopped() plan.Facts {
	facts := plan.Facts{Server: fsm.ServerStopped, Exit: o.server.LastWords()}
	if cluster, err := o.server.Inspect(); err == nil && !o.server.Poisoned() {
		facts.SystemID, facts.MajorVersion = cluster.SystemID, int(cluster.Major)
	}
	return facts
}

func (o *observer) running(ctx context.Context, pid int) plan.Facts {
	facts := o.last
	if facts.Incarnation != pid {
		facts = plan.Facts{SystemID: facts.SystemID, MajorVersion: facts.MajorVersion, Server: fsm.ServerStarting, Incarnation: pid}
		if cluster, err := o.server.Inspect(); err == nil {
			facts.SystemID, facts.MajorVersion = cluster.SystemID, int(cluster.Major)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	seen, err := o.server.Observe(ctx)
	if facts.Closed = false; errors.Is(err, postgres.ErrRefused) {
		o.refusal = err
	}
	if err != nil {
		facts.Closed = facts.Server == fsm.ServerStarting && o.server.Closed()
		return unanswered(facts)
	}
	return answered(facts, seen)
}

func unanswered(facts plan.Facts) plan.Facts {
	facts.Unanswered, facts.Streaming, facts.Senders = facts.Server != fsm.ServerStopped, false, nil
	return facts
}

func answered(facts plan.Facts, seen postgres.Observation) plan.Facts {
	facts.Server, facts.Unanswered, facts.Senders = fsm.ServerWritable, false, nil
	if seen.InRecovery {
		facts.Server = fsm.ServerInRecovery
	}
	facts.Position, facts.Streaming = seen.Position, seen.Streaming
	for _, standby := range seen.Standbys {
		facts.Senders = append(facts.Senders, plan.Sender{Slot: standby.Name, Flushed: standby.Flushed, Replied: standby.Replied})
	}
	return facts
}
