package sim

import (
	"fmt"
	"testing"
)

func TestPromisesHoldUnderRandomFaults(t *testing.T) {
	const batches, runsPerBatch = 4, 2500
	for batch := range uint64(batches) {
		t.Run(fmt.Sprint("batch", batch), func(t *testing.T) {
			t.Parallel()
			var total Outcome
			for seed := batch * runsPerBatch; seed < (batch+1)*runsPerBatch; seed++ {
				total = total.Add(mustKeepPromises(t, seed))
			}
			if total.Promotions < runsPerBatch/2 || total.Commits < 10*runsPerBatch {
				t.Errorf("too little happened for the runs to prove anything: %+v", total)
			}
		})
	}
}

func mustKeepPromises(t *testing.T, seed uint64) Outcome {
	t.Helper()
	outcome, err := Run(seed)
	if err != nil {
		trace, _ := Trace(seed)
		t.Fatalf("%s\n%v", trace, err)
	}
	return outcome
}

func TestOneSeedAlwaysTellsTheSameStory(t *testing.T) {
	stories := map[string]bool{}
	for seed := range uint64(200) {
		first, _ := Trace(seed)
		if second, _ := Trace(seed); first != second {
			t.Fatalf("seed %d ran differently the second time:\n%s\nand then:\n%s", seed, first, second)
		}
		stories[first] = true
	}
	if len(stories) != 200 {
		t.Errorf("200 seeds told only %d stories", len(stories))
	}
}
