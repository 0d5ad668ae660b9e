// Package eventlog keeps the monitors' events in a replicated, durable log, and
// folds them into each formation's state and history. It is the only importer
// of hashicorp/raft. It decides nothing and knows nothing of keepers or routers.
package eventlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/fsm"
)

// maxEntryBytes bounds the events of one append.
const maxEntryBytes = 1 << 20

var errClosed = errors.New("the log is closed")

// Log is one member's copy of the log.
type Log struct {
	config    Config
	identity  atomic.Pointer[identity]
	store     *store
	machine   *machine
	transport *transport
	node      atomic.Pointer[raft.Raft]

	life context.Context // It carries the cause of a failure to whoever waits.
	fail context.CancelCauseFunc
}

// Done is closed when the log can no longer be used. Err then says why.
func (l *Log) Done() <-chan struct{} { return l.life.Done() }

// Err is nil while the log works.
func (l *Log) Err() error { return context.Cause(l.life) }

// Close stops the member and releases its directory.
func (l *Log) Close() (err error) {
	l.fail(errClosed)
	if node := l.node.Load(); node != nil {
		stopped := node.Shutdown()
		err = errors.Join(l.transport.Close(), stopped.Error())
	} else if l.transport != nil {
		err = l.transport.Close()
	}
	if l.store != nil {
		err = errors.Join(err, l.store.close())
	}
	return err
}

// History returns a formation as this member knows it. An unknown one has revision zero.
func (l *Log) History(name fsm.FormationName) History {
	l.machine.mu.RLock()
	defer l.machine.mu.RUnlock()
	return l.machine.state.Formations[name]
}

// Formations counts the formations.
func (l *Log) Formations() int {
	l.machine.mu.RLock()
	defer l.machine.mu.RUnlock()
	return len(l.machine.state.Formations)
}

// Histories returns every formation as of one revision.
func (l *Log) Histories() map[fsm.FormationName]History {
	s, _ := l.machine.copy() // A broken machine has stopped at a state that was true.
	return s.Formations
}

// Revision is that of the last event of any formation.
func (l *Log) Revision() fsm.Revision {
	l.machine.mu.RLock()
	defer l.machine.mu.RUnlock()
	return l.machine.state.Revision
}

// Proposal is events to append to one formation, all or none.
type Proposal struct {
	Formation fsm.FormationName
	// DecidedOn is the formation's revision that the events were decided on.
	DecidedOn fsm.Revision
	// After is a revision that the events must come after, even if the log has not reached it.
	After  fsm.Revision
	Time   time.Time
	Actor  string
	Events []fsm.Event
}

func (p Proposal) entry() entry {
	e := entry{Format: format, Formation: p.Formation, DecidedOn: p.DecidedOn, After: p.After}
	for _, event := range p.Events {
		e.Records = append(e.Records, fsm.Record{Time: p.Time.UTC(), Formation: p.Formation, Actor: p.Actor, Event: event})
	}
	return e
}

// Append returns nil once the events are durable on a majority and applied here.
func (l *Log) Append(ctx context.Context, p Proposal) error {
	if len(p.Events) == 0 {
		return nil
	}
	data, err := json.Marshal(p.entry())
	if err != nil {
		return fmt.Errorf("encode events: %w", err)
	}
	if len(data) > maxEntryBytes {
		return refuse("the events take %d bytes, and one append may take %d", len(data), maxEntryBytes)
	}
	if _, err := decodeEntry(data); err != nil { // Once logged, it would stop every member.
		return err
	}
	return l.await(ctx, func(node *raft.Raft) error {
		future := node.Apply(data, 0)
		if err := future.Error(); err != nil {
			return err
		}
		void, _ := future.Response().(error)
		return void
	})
}

// await runs a call of Raft's, none of which take a context, and translates its errors.
func (l *Log) await(ctx context.Context, call func(*raft.Raft) error) error {
	if l.Err() != nil {
		return ErrNotLeader
	}
	result := make(chan error, 1)
	go func() { result <- call(l.node.Load()) }()
	select {
	case err := <-result:
		return translate(err)
	case <-ctx.Done():
		return ErrUnknown
	case <-l.Done():
		return ErrUnknown
	}
}

func translate(err error) error {
	switch {
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return ErrNotLeader
	case errors.Is(err, raft.ErrLeadershipLost), errors.Is(err, raft.ErrRaftShutdown):
		return ErrUnknown
	}
	return err
}
