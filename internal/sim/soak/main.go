// Command soak plays many seeds of the simulator on every core, or tells the story of one.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgbaton/pgbaton/internal/sim"
)

func main() {
	first := flag.Uint64("seed", 1, "the first seed")
	runs := flag.Uint64("runs", 10_000, "how many seeds to play")
	most := flag.Int64("failures", 1, "stop after this many failures")
	trace := flag.Bool("trace", false, "tell everything that happens with the first seed, and play no other")
	flag.Parse()

	if *trace {
		story, err := sim.Trace(*first)
		fmt.Print(story)
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	debug.SetGCPercent(2000) // A run keeps next to nothing, so collections would be most of the work.
	started := time.Now()
	total, failures := soak(*first, *runs, *most)
	fmt.Printf("%d runs kept every promise and %d did not: %d faults, %d promotions, %d commits, %.0f simulated hours, in %s\n",
		total.Runs, failures, total.Faults, total.Promotions, total.Commits, total.Simulated.Hours(), time.Since(started).Round(time.Second))
	if failures > 0 {
		os.Exit(1)
	}
}

func soak(first, runs uint64, mostFailures int64) (total sim.Outcome, failures int64) {
	var taken atomic.Uint64
	var failed atomic.Int64
	var workers sync.WaitGroup
	outcomes := make([]sim.Outcome, runtime.GOMAXPROCS(0))
	for i := range outcomes {
		workers.Go(func() {
			for n := taken.Add(1); n <= runs && failed.Load() < mostFailures; n = taken.Add(1) {
				if outcome, err := sim.Run(first + n - 1); err != nil {
					failed.Add(1)
					fmt.Println(err)
				} else {
					outcomes[i] = outcomes[i].Add(outcome)
				}
			}
		})
	}
	workers.Wait()
	for _, outcome := range outcomes {
		total = total.Add(outcome)
	}
	return total, failed.Load()
}
