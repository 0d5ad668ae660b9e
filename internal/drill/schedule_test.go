package drill

import (
	"reflect"
	"slices"
	"testing"
)

func TestASeedFixesTheSchedule(t *testing.T) {
	long := slices.Concat(schedule(7, 300)...)
	for _, count := range []int{1, 2, 20, 300} {
		if short := slices.Concat(schedule(7, count)...); !reflect.DeepEqual(short, long[:count]) {
			t.Errorf("%d faults are not the first %[1]d of 300", count)
		}
	}
	if reflect.DeepEqual(schedule(7, 20), schedule(8, 20)) {
		t.Error("two seeds give one schedule")
	}
}

func TestALongScheduleHasEveryFaultAndOverlapsSome(t *testing.T) {
	drawn, sizes := map[*fault]bool{}, map[int]bool{}
	for _, blows := range schedule(1, 300) {
		sizes[len(blows)] = true
		for _, b := range blows {
			drawn[b.fault] = true
			if b.victim == b.peer {
				t.Errorf("a server is its own peer: %s", b.describe(string(b.victim), string(b.peer)))
			}
		}
	}
	if len(drawn) != len(faults) || len(sizes) != mostAtOnce {
		t.Errorf("%d of %d faults were drawn, in rounds of sizes %v", len(drawn), len(faults), sizes)
	}
}
