package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	writeInterval = 200 * time.Millisecond
	// settleLimit allows for the back-off and for several rounds that run to their deadlines.
	settleLimit = 3 * time.Minute
	// rewindLimit allows a keeper to give up on a rewound server whose WAL is gone.
	rewindLimit = 15 * time.Minute
)

// Outcome counts what happened in runs that kept the promises.
type Outcome struct {
	Runs, Faults, Promotions, Commits int
	Simulated                         time.Duration
}

// Add sums two outcomes.
func (o Outcome) Add(other Outcome) Outcome {
	return Outcome{o.Runs + other.Runs, o.Faults + other.Faults, o.Promotions + other.Promotions, o.Commits + other.Commits, o.Simulated + other.Simulated}
}

// SeedError is a broken promise.
type SeedError struct {
	Seed  uint64
	Cause error
}

func (f *SeedError) Error() string {
	return fmt.Sprintf("seed %d: %s\n  replay it: go run ./internal/sim/soak -trace -seed %[1]d", f.Seed, f.Cause)
}

// Run plays one seed, and returns a *SeedError if a promise is broken.
func Run(seed uint64) (Outcome, error) { return play(seed, nil) }

// Trace plays one seed, and tells everything that happens in it.
func Trace(seed uint64) (string, error) {
	var trace strings.Builder
	_, err := play(seed, &trace)
	return trace.String(), err
}

func play(seed uint64, trace *strings.Builder) (outcome Outcome, err error) {
	w := newWorld(seed)
	w.trace = trace
	defer func() {
		if cause := recover(); cause != nil {
			w.violate("panic: %v", cause)
		}
		if w.violation != nil {
			err = &SeedError{seed, w.violation}
		}
	}()
	w.startWriters()
	plots[seed%uint64(len(plots))](w)
	w.mendAll()
	w.mustSettle("once the faults had stopped")
	return Outcome{1, len(w.mends), len(w.judge.reigns) - 1, w.judge.acks, w.now}, nil
}

// startWriters sends writes straight to every node, as no router would.
func (w *world) startWriters() {
	w.every(writeInterval, func() {
		for _, h := range w.hosts {
			if !w.idle {
				h.server.commit()
			}
		}
	})
}

func (w *world) mustSettle(when string) {
	w.idle = false
	if !w.runUntil(settleLimit, w.judge.settled) && (!w.replayingRewind() || !w.runUntil(rewindLimit, w.judge.settled)) {
		w.violate("the formation did not settle %s: %s", when, strings.Join(w.monitor.status().Diagnosis, "; "))
		return
	}
	w.judge.heldBy(w.host(w.monitor.formation.Reign.Primary))
	w.backup = w.monitor.formation
}

func (w *world) replayingRewind() bool {
	return slices.ContainsFunc(w.hosts, func(h *host) bool { return h.server.consistentAt != nil })
}
