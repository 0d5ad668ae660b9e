package eventlog

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pgbaton/pgbaton/fsm"
)

// The retention of history: each formation keeps its last maxFormationEvents
// events, or its share of maxEvents if that is less.
const (
	maxFormationEvents = 10_000
	maxEvents          = 200_000
)

// state is the fold of the whole log, and what a snapshot or a backup holds.
type state struct {
	Format     int                           `json:"format"`
	Revision   fsm.Revision                  `json:"revision"`
	Formations map[fsm.FormationName]History `json:"formations"`
}

func emptyState() state {
	return state{Format: format, Formations: map[fsm.FormationName]History{}}
}

func (s *state) clone() state {
	return state{Format: s.Format, Revision: s.Revision, Formations: maps.Clone(s.Formations)}
}

func (s *state) names() []fsm.FormationName { return slices.Sorted(maps.Keys(s.Formations)) }

// entry is one append, as Raft stores it. Its records get their revisions when it is applied.
type entry struct {
	Format    int               `json:"format"`
	Formation fsm.FormationName `json:"formation"`
	DecidedOn fsm.Revision      `json:"decided_on"`
	After     fsm.Revision      `json:"after,omitempty"`
	Records   []fsm.Record      `json:"records"`
}

func decodeEntry(data []byte) (entry, error) {
	var e entry
	err := json.Unmarshal(data, &e)
	if err == nil || e.Format > format {
		return e, checkFormat("an entry of the log", e.Format)
	}
	return e, fmt.Errorf("read an entry of the log: %w", err)
}

func (s *state) apply(e entry, retained int) error {
	history, known := s.Formations[e.Formation]
	if history.Revision() != e.DecidedOn {
		return ErrVoid
	}
	s.Revision = max(s.Revision, e.After)
	for _, record := range e.Records {
		s.Revision++
		record.Revision = s.Revision
		history = history.with(record)
	}
	s.Formations[e.Formation] = history
	keep := max(1, min(retained, maxEvents/len(s.Formations)))
	s.Formations[e.Formation] = history.trimmed(keep)
	if !known { // Everyone's share has shrunk.
		for name, other := range s.Formations {
			s.Formations[name] = other.trimmed(keep)
		}
	}
	return nil
}
