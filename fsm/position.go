package fsm

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Revision numbers the events of a monitor's log, across all its formations.
type Revision uint64

// Epoch counts the times that any node of a formation was allowed to become writable.
type Epoch uint64

// Timeline is PostgreSQL's timeline number. The monitor hands each one out
// once, so within a formation a number never names two histories.
type Timeline uint32

// SystemID is PostgreSQL's system identifier, which all copies of a cluster share.
type SystemID uint64

// LSN is a byte offset in the write-ahead log.
type LSN uint64

// ParseLSN reads PostgreSQL's spelling, such as 16/B374D848.
func ParseLSN(text string) (LSN, error) {
	upper, lower, _ := strings.Cut(text, "/")
	high, errHigh := strconv.ParseUint(upper, 16, 32)
	low, errLow := strconv.ParseUint(lower, 16, 32)
	if errHigh != nil || errLow != nil {
		return 0, fmt.Errorf("%q is not a WAL position such as 16/B374D848", text)
	}
	return LSN(high<<32 | low), nil
}

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l)>>32, uint64(l)&0xFFFFFFFF) }

// MarshalText spells the position as PostgreSQL does.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (l *LSN) UnmarshalText(text []byte) (err error) {
	*l, err = ParseLSN(string(text))
	return err
}

// Behind is how much WAL lies between l and a position ahead of it.
func (l LSN) Behind(ahead LSN) Bytes { return Bytes(max(l, ahead) - l) }

// Position is a point in a formation's history. The zero value means "unknown".
type Position struct {
	Timeline Timeline `json:"timeline"`
	LSN      LSN      `json:"lsn"`
}

// Known reports whether p names a point at all.
func (p Position) Known() bool { return p.Timeline != 0 }

// Compare orders positions. A later timeline beats a longer WAL, because each
// timeline began from a node that held every commit acknowledged until then.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Timeline, other.Timeline), cmp.Compare(p.LSN, other.LSN))
}

// Reaches reports whether p is at or past other.
func (p Position) Reaches(other Position) bool { return p.Compare(other) >= 0 }

func (p Position) String() string { return fmt.Sprintf("%s on timeline %d", p.LSN, p.Timeline) }

func later(a, b Position) Position {
	if a.Reaches(b) {
		return a
	}
	return b
}
