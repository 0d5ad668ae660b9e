package eventlog

import (
	"slices"
	"sort"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

// History is one formation: its state, and the events that led to it as far
// back as they are retained. It is a value that later appends never change.
type History struct {
	// Base is the state before the first of Records.
	Base fsm.Formation `json:"base"`
	// Forgotten counts the events that were folded into Base.
	Forgotten int           `json:"forgotten"`
	Records   []fsm.Record  `json:"records"`
	Formation fsm.Formation `json:"formation"`
}

// Revision is that of the formation's last event, or zero if it has none.
func (h History) Revision() fsm.Revision {
	if len(h.Records) == 0 {
		return 0
	}
	return h.Records[len(h.Records)-1].Revision
}

// with may write past the end of h.Records, where no earlier value looks.
func (h History) with(record fsm.Record) History {
	h.Records = append(h.Records, record)
	h.Formation = fsm.Apply(h.Formation, record)
	return h
}

func (h History) trimmed(keep int) History {
	for len(h.Records) > keep {
		h.Base, h.Records = fsm.Apply(h.Base, h.Records[0]), h.Records[1:]
		h.Forgotten++
	}
	return h
}

// After returns the retained events that came after a revision.
func (h History) After(revision fsm.Revision) []fsm.Record {
	return slices.Clip(h.Records[h.countThrough(revision):])
}

func (h History) countThrough(revision fsm.Revision) int {
	return sort.Search(len(h.Records), func(i int) bool { return h.Records[i].Revision > revision })
}

// AtRevision returns the formation as it was at a revision.
func (h History) AtRevision(revision fsm.Revision) (fsm.Formation, error) {
	return h.fold(h.countThrough(revision))
}

// AtTime is AtRevision for the last event at or before a time.
func (h History) AtTime(at time.Time) (fsm.Formation, error) {
	count := len(h.Records)
	for count > 0 && h.Records[count-1].Time.After(at) { // Leaders' clocks differ, so times need not be sorted.
		count--
	}
	return h.fold(count)
}

func (h History) fold(count int) (fsm.Formation, error) {
	if count == 0 {
		return fsm.Formation{}, h.tooEarly()
	}
	formation := h.Base
	for _, record := range h.Records[:count] {
		formation = fsm.Apply(formation, record)
	}
	return formation, nil
}

func (h History) tooEarly() error {
	if len(h.Records) == 0 {
		return refuse("the formation has no history")
	}
	first, why := h.Records[0], "did not exist yet"
	if h.Forgotten > 0 {
		why = "has no history that old any more"
	}
	return refuse("formation %s %s\n  ask for revision %d (%s) or later", first.Formation, why, first.Revision, first.Time.Format(time.RFC3339Nano))
}
