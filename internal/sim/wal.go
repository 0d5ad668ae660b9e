package sim

import "github.com/pgbaton/pgbaton/fsm"

// recordSize is large, so that a short run can put a standby far behind.
const recordSize = 1 << 20

// A record stands for the WAL that ends in it. Records form a tree, which forks at promotions.
type record struct {
	previous *record
	fsm.Position
}

func firstRecord() *record { return &record{Position: fsm.Position{Timeline: 1, LSN: recordSize}} }

func (r *record) next(timeline fsm.Timeline) *record {
	return &record{previous: r, Position: fsm.Position{Timeline: timeline, LSN: r.LSN + recordSize}}
}

// at returns the last record that ends at or before the LSN.
func (r *record) at(lsn fsm.LSN) *record {
	for r != nil && r.LSN > lsn {
		r = r.previous
	}
	return r
}

func (r *record) contains(other *record) bool { return r != nil && r.at(other.LSN) == other }

// fork returns the last record that both hold.
func (r *record) fork(other *record) *record {
	for r != nil && !other.contains(r) {
		r = r.previous
	}
	return r
}
