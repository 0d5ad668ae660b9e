package ledger

import (
	"errors"
	"fmt"
	"sort"
	"strings"
)

// maxExamples bounds the writes that a verdict names, of each kind.
const maxExamples = 3

// Verdict is what a history shows. Each count is of writes, and should be zero.
type Verdict struct {
	Routes []Tally `json:"routes"`
	// Lost were acknowledged, and are absent.
	Lost int `json:"lost"`
	// Duplicated are present more than once.
	Duplicated int `json:"duplicated"`
	// Stale were acknowledged, yet did not see a write that was acknowledged before they began.
	Stale int `json:"stale"`
	// Overlapping were acknowledged by a node that another had already succeeded.
	Overlapping int `json:"overlapping"`
	// Misreported were refused as not applied, and are present.
	Misreported int      `json:"misreported"`
	Examples    []string `json:"examples,omitempty"`
}

// Err says which promises were broken, if any.
func (v Verdict) Err() error {
	if v.Lost+v.Duplicated+v.Stale+v.Overlapping+v.Misreported == 0 {
		return nil
	}
	return errors.New(strings.Join(append([]string{fmt.Sprintf(
		"%d writes lost, %d duplicated, %d stale, %d acknowledged by a second primary, %d applied though refused",
		v.Lost, v.Duplicated, v.Stale, v.Overlapping, v.Misreported)}, v.Examples...), "\n  "))
}

// Route is the tally of one route.
func (v Verdict) Route(name RouteName) Tally {
	for _, tally := range v.Routes {
		if tally.Route == name {
			return tally
		}
	}
	return Tally{Route: name}
}

func (v *Verdict) charge(count *int, w write, finding string) {
	if *count++; *count <= maxExamples {
		v.Examples = append(v.Examples, w.String()+": "+finding)
	}
}

// judge takes the number of copies that remain of each write.
func (h *history) judge(copies map[writeID]int) (v Verdict) {
	var reigns succession
	for _, w := range h.writes {
		if copies[w.id] > 1 {
			v.charge(&v.Duplicated, w, fmt.Sprintf("it is there %d times", copies[w.id]))
		}
		if w.acknowledged() {
			v.judgeAcknowledged(w, copies[w.id], &reigns)
		} else if copies[w.id] > 0 && (w.failure == NotApplied || w.failure == readOnly) {
			v.charge(&v.Misreported, w, fmt.Sprintf("it is there, despite error %s", w.failure))
		}
	}
	return v
}

func (v *Verdict) judgeAcknowledged(w write, copies int, reigns *succession) {
	if copies == 0 {
		v.charge(&v.Lost, w, "it is gone")
	}
	if w.stale {
		v.charge(&v.Stale, w, fmt.Sprintf("it did not see write %d", w.follows))
	}
	if rival, overlaps := reigns.admit(w); overlaps {
		v.charge(&v.Overlapping, w, "it came after "+rival.String())
	}
}

// A succession holds the first acknowledgement of each reign that was later than all before it.
type succession []write

// admit finds the write that shows w's node to have been a second primary.
// An answer that was merely slow to arrive shows nothing, so what counts is when w began.
func (s *succession) admit(w write) (rival write, overlaps bool) {
	firsts := *s
	at := sort.Search(len(firsts), func(i int) bool { return firsts[i].by.timeline >= w.by.timeline })
	if at == len(firsts) {
		*s = append(*s, w)
		return rival, false
	}
	if firsts[at].by == w.by {
		at++
	} else if firsts[at].by.timeline == w.by.timeline {
		return firsts[at], true
	}
	if at < len(firsts) && firsts[at].ended.Before(w.began) {
		return firsts[at], true
	}
	return rival, false
}
