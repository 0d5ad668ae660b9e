package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// slotKeeper is shared by the step that names the peers and the upkeep of their slots.
type slotKeeper struct {
	sync.Mutex
	session session
	pid     int // the postmaster that peers were named for
	peers   []fsm.SlotName
}

// Reached says how far each peer is known to have come.
type Reached map[fsm.SlotName]fsm.LSN

// A slot is spoiled if it has lost its WAL, or holds back vacuum for a standby that has gone elsewhere.
const slotsSQL = `
SELECT slot_name, active_pid, restart_lsn,
       restart_lsn IS NULL OR wal_status = 'lost' OR (pg_is_in_recovery() AND xmin IS NOT NULL AND NOT active),
       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END
FROM pg_replication_slots WHERE slot_type = 'physical' AND starts_with(slot_name, '` + fsm.SlotPrefix + `')`

type slot struct {
	name     fsm.SlotName
	active   bool
	spoiled  bool
	kept     fsm.LSN // the oldest WAL that it keeps
	replayed fsm.LSN // how far it could be advanced: zero on a writable server, where its user does that
}

// KeepSlots sees that there is a slot for each of peers. Of the others, it drops only those with fsm.SlotPrefix.
func (s *Server) KeepSlots(ctx context.Context, peers []fsm.SlotName) error {
	s.slots.Lock()
	defer s.slots.Unlock()
	s.slots.pid, s.slots.peers = s.PID(), peers
	return s.syncSlots(ctx, nil)
}

// TendSlots mends the slots that KeepSlots made, and on a standby advances them.
func (s *Server) TendSlots(ctx context.Context, reached Reached) error {
	s.slots.Lock()
	defer s.slots.Unlock()
	if !s.Running() || s.slots.pid != s.PID() {
		return nil
	}
	err := s.syncSlots(ctx, reached)
	if _, unreachable := errors.AsType[*pgconn.ConnectError](err); unreachable || errors.Is(err, errNotRunning) {
		return nil // the server is stopping, which is no problem of the slots
	}
	return err
}

func (s *Server) syncSlots(ctx context.Context, reached Reached) error {
	rows, err := s.slots.session.rows(ctx, slotsSQL)
	if err != nil {
		return fmt.Errorf("listing replication slots: %w", err)
	}
	present := map[fsm.SlotName]bool{}
	for _, r := range rows {
		existing := slot{name: fsm.SlotName(r.text(0)), active: r.number(1) != 0, kept: r.lsn(2), spoiled: r.truth(3), replayed: r.lsn(4)}
		stays, failure := s.maintainSlot(ctx, existing, reached[existing.name])
		present[existing.name], err = stays, errors.Join(err, failure)
	}
	for _, name := range s.slots.peers {
		if !present[name] {
			err = errors.Join(err, s.slotCall(ctx, `pg_create_physical_replication_slot(%s, immediately_reserve => true)`, name))
		}
	}
	return err
}

func (s *Server) maintainSlot(ctx context.Context, existing slot, reached fsm.LSN) (stays bool, err error) {
	switch target := min(reached, existing.replayed); {
	case existing.active:
		return true, nil
	case !slices.Contains(s.slots.peers, existing.name) || existing.spoiled:
		err = s.slotCall(ctx, `pg_drop_replication_slot(%s)`, existing.name)
		return err != nil, err
	case target > existing.kept:
		return true, s.slotCall(ctx, `pg_replication_slot_advance(%s, '`+target.String()+`')`, existing.name)
	}
	return true, nil
}

func (s *Server) slotCall(ctx context.Context, call string, name fsm.SlotName) error {
	if err := s.slots.session.exec(ctx, "SELECT "+fmt.Sprintf(call, literal(string(name)))); err != nil {
		return fmt.Errorf("replication slot %s: %w", name, err)
	}
	return nil
}
