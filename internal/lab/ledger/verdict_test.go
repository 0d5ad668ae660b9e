package ledger

import (
	"reflect"
	"testing"
	"time"
)

var (
	first  = reign{port: 1, timeline: 1}
	second = reign{port: 2, timeline: 2}
	third  = reign{port: 1, timeline: 3}
)

func at(ms int) time.Time { return time.UnixMilli(int64(ms)) }

func acked(id writeID, began, ended int, by reign) write {
	return write{id: id, began: at(began), ended: at(ended), by: by}
}

func failed(id writeID, ended int, failure Failure) write {
	return write{id: id, ended: at(ended), failure: failure}
}

func TestEachCheckFindsItsFaultAndNoOther(t *testing.T) {
	stale := acked(2, 2, 3, first)
	stale.stale = true
	both, all := map[writeID]int{1: 1, 2: 1}, map[writeID]int{1: 1, 2: 1, 3: 1}
	for name, c := range map[string]struct {
		writes []write
		copies map[writeID]int
		want   Verdict
	}{
		"reigns in turn":                   {[]write{acked(1, 0, 1, first), acked(2, 2, 3, second), acked(3, 4, 5, third)}, all, Verdict{}},
		"a failed write, present or not":   {[]write{failed(1, 1, "08007"), failed(3, 2, broken)}, both, Verdict{}},
		"a slow answer of the old primary": {[]write{acked(1, 0, 1, first), acked(2, 3, 4, second), acked(3, 2, 5, first)}, all, Verdict{}},
		"an absent write":                  {[]write{acked(1, 0, 1, first), acked(3, 2, 3, first)}, both, Verdict{Lost: 1}},
		"an acknowledged write twice":      {[]write{acked(1, 0, 1, first)}, map[writeID]int{1: 2}, Verdict{Duplicated: 1}},
		"a failed write twice":             {[]write{failed(1, 1, broken)}, map[writeID]int{1: 2}, Verdict{Duplicated: 1}},
		"a write that missed another":      {[]write{acked(1, 0, 1, first), stale}, both, Verdict{Stale: 1}},
		"the old primary goes on":          {[]write{acked(1, 0, 1, first), acked(2, 2, 3, second), acked(3, 4, 5, first)}, all, Verdict{Overlapping: 1}},
		"an old primary not seen before":   {[]write{acked(1, 0, 1, third), acked(2, 2, 3, second)}, both, Verdict{Overlapping: 1}},
		"two nodes on one timeline":        {[]write{acked(1, 0, 2, first), acked(2, 1, 3, reign{port: 2, timeline: 1})}, both, Verdict{Overlapping: 1}},
		"a refused write that is present":  {[]write{failed(1, 1, NotApplied), failed(3, 2, NotApplied)}, both, Verdict{Misreported: 1}},
	} {
		got := (&history{writes: c.writes}).judge(c.copies)
		if clean := reflect.DeepEqual(c.want, Verdict{}); clean != (got.Err() == nil) || clean != (got.Examples == nil) {
			t.Errorf("%s: the verdict is %v", name, got.Err())
		}
		if got.Examples = nil; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAPauseRunsFromOneAcknowledgementToTheNextOrToEitherEnd(t *testing.T) {
	elsewhere := acked(3, 140, 150, first)
	elsewhere.route = "another"
	h := history{writes: []write{acked(1, 90, 100, first), failed(2, 120, broken), elsewhere, acked(4, 160, 170, first)}}
	for _, c := range []struct{ from, to, acknowledged, pause int }{{90, 180, 2, 70}, {0, 180, 2, 100}, {90, 400, 2, 230}, {110, 180, 1, 60}} {
		want := Tally{Acknowledged: c.acknowledged, Failed: 1, Failures: map[Failure]int{broken: 1}, LongestPause: time.Duration(c.pause) * time.Millisecond}
		if got := h.tally("", at(c.from), at(c.to)); !reflect.DeepEqual(got, want) {
			t.Errorf("from %d to %d: got %+v, want %+v", c.from, c.to, got, want)
		}
	}
}
