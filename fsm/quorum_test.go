package fsm

import (
	"math/bits"
	"testing"
)

// For every quorum of up to five, every k standbys that could have acknowledged
// a commit, and every set that has since detached.
func TestDetachedStandbysCoverEveryAcknowledgedCommit(t *testing.T) {
	commit, behind := Position{1, 200}, Position{1, 100}
	for size := 1; size <= 5; size++ {
		members := NodeSet{"a", "b", "c", "d", "e"}[:size]
		for holders := uint(1); holders < 1<<size; holders++ {
			quorum := Quorum{Sync{members, bits.OnesCount(holders)}, behind}
			for left := range uint(1) << size {
				var detached NodeSet
				var ends []Position
				for i, name := range members {
					if left>>i&1 == 1 {
						detached, ends = append(detached, name), append(ends, []Position{behind, commit}[holders>>i&1])
					}
				}
				canStillAcknowledge := size-len(detached) >= quorum.K
				covering, known := quorum.covering(ends)
				if quorum.fenced(detached) == canStillAcknowledge || known == canStillAcknowledge || known && covering != commit {
					t.Fatalf("%s, held by %b, left by %s: fenced %t, covering %s", quorum.Sync, holders, detached, quorum.fenced(detached), covering)
				}
			}
		}
	}
}

func TestNothingCoversAPrimaryThatWentAlone(t *testing.T) {
	alone := Quorum{Floor: Position{1, 100}}
	if _, known := alone.covering([]Position{{1, 900}}); known || alone.fenced(NodeSet{"a"}) {
		t.Error("standbys vouch for a primary that needed none of them")
	}
}
