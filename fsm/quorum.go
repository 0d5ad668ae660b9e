package fsm

import (
	"fmt"
	"slices"
)

// Sync is a value of synchronous_standby_names: a commit waits for K of Members.
// With K at 0 it waits for nobody, and with fewer members than K it waits for ever.
type Sync struct {
	Members NodeSet `json:"members"`
	K       int     `json:"k"`
}

// blocked is what every node carries unless it holds the baton, so that no
// promotion, not even one by hand, opens an asynchronous window.
func blocked() Sync { return Sync{K: 1} }

// Equal reports whether both wait for the same standbys.
func (s Sync) Equal(other Sync) bool { return s.K == other.K && slices.Equal(s.Members, other.Members) }

func (s Sync) String() string {
	switch {
	case s.K == 0:
		return "no standby"
	case len(s.Members) == 0:
		return "a standby that has yet to join"
	case len(s.Members) == s.K:
		return s.Members.String()
	}
	return fmt.Sprintf("any %d of %s", s.K, s.Members)
}

// loosened is the strongest promise that both s and other keep.
func (s Sync) loosened(other Sync) Sync {
	if k := min(s.K, other.K); k > 0 {
		return Sync{Members: s.Members.with(other.Members...), K: k}
	}
	return Sync{}
}

// fenced reports whether so many standbys have left the primary that it can
// never gather K acknowledgements again.
func (s Sync) fenced(detached NodeSet) bool {
	return len(s.Members.without(detached...)) < s.K
}

// Quorum says where the acknowledged commits are: each one lies at or below
// Floor, or is held by K of Members.
type Quorum struct {
	Sync
	Floor Position `json:"floor"`
}

// covering returns the lowest position that is sure to hold every acknowledged
// commit, given where members' WAL ended after they had left the primary.
func (q Quorum) covering(ends []Position) (Position, bool) {
	needed := len(q.Members) - q.K + 1
	switch {
	case q.K == 0 || len(ends) < needed:
		return Position{}, false
	case needed <= 0:
		return q.Floor, true
	}
	// Any group of that size overlaps every group that acknowledged, so take the hindmost one.
	slices.SortFunc(ends, Position.Compare)
	return later(q.Floor, ends[needed-1]), true
}

// counted reports whether a commit may rest on the node's reply.
func (f *Formation) counted(n *Node) bool {
	return f.Reign.Quorum.Members.Has(n.Name) || f.Reign.Wanted.Members.Has(n.Name)
}

// numberSyncStandbys is the setting's value in force.
func (f *Formation) numberSyncStandbys() int {
	if f.Settings.NumberSyncStandbys != automatic {
		return f.Settings.NumberSyncStandbys
	}
	copies := f.names(func(n *Node) bool { return n.Seasoned && n.ReplicationQuorum && n.Leaving != forGood })
	if len(copies) >= 3 {
		return 1
	}
	return 0
}

// leastK is how many standbys a primary must have before it acknowledges anything.
func (f *Formation) leastK() int {
	if f.Reign.Waived {
		return 0
	}
	return f.numberSyncStandbys()
}

// syncWith makes the most of the given standbys, and never waits for fewer than least.
func (f *Formation) syncWith(standbys NodeSet, least int) Sync {
	k := max(least, min(max(f.numberSyncStandbys(), 1), len(standbys)))
	return Sync{Members: standbys, K: k}
}
