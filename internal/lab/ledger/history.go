package ledger

import (
	"fmt"
	"sort"
	"time"
)

type writeID int64

// A reign is one node's time as the primary. The lab gives each node a port of its own.
type reign struct {
	port     int
	timeline uint32
}

func (r reign) String() string { return fmt.Sprintf("port %d on timeline %d", r.port, r.timeline) }

// A write is one attempt, and what its client was told.
type write struct {
	id           writeID
	route        RouteName
	began, ended time.Time
	failure      Failure
	by           reign
	// follows was acknowledged before this one began. If this one did not see it, it is stale.
	follows writeID
	stale   bool
}

func (w write) acknowledged() bool { return w.failure == "" }

func (w write) String() string {
	text := fmt.Sprintf("write %d (%s, %s to %s)", w.id, w.route, w.began.Format(clock), w.ended.Format(clock))
	if w.acknowledged() {
		text += ", acknowledged by " + w.by.String()
	}
	return text
}

const clock = "15:04:05.000"

// A history holds writes in the order in which they ended.
type history struct {
	began, ended time.Time
	writes       []write
}

// Tally is what the clients of one route saw.
type Tally struct {
	Route        RouteName `json:"route"`
	Acknowledged int       `json:"acknowledged"`
	// Failed counts failed connects too. Failures sorts them by kind.
	Failed   int             `json:"failed"`
	Failures map[Failure]int `json:"failures"`
	// LongestPause is the longest time in which none of the route's sessions had a write acknowledged.
	LongestPause time.Duration `json:"longest_pause_ns"`
}

func (h *history) tally(route RouteName, from, to time.Time) Tally {
	t, last := Tally{Route: route, Failures: map[Failure]int{}}, from
	first := sort.Search(len(h.writes), func(i int) bool { return !h.writes[i].ended.Before(from) })
	for _, w := range h.writes[first:] {
		switch {
		case w.route != route:
		case w.acknowledged():
			t.Acknowledged++
			t.LongestPause, last = max(t.LongestPause, w.ended.Sub(last)), w.ended
		default:
			t.Failed++
			t.Failures[w.failure]++
		}
	}
	t.LongestPause = max(t.LongestPause, to.Sub(last))
	return t
}
