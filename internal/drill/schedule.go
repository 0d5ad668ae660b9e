package drill

import (
	"math/rand/v2"
	"strings"
	"time"
)

// A round is faults that overlap, and are then healed together.
type round []blow

// A blow is a fault, aimed by role. The roles are those at the start of the round.
type blow struct {
	fault  *fault
	victim role
	peer   role
	// lasts is the time until the next blow of the round, or else until the healing.
	lasts time.Duration
}

func (b blow) describe(victim, peer string) string {
	return strings.NewReplacer("VICTIM", victim, "PEER", peer).Replace(b.fault.text)
}

const (
	// Half of the rounds have one fault.
	mostAtOnce = 3
	// A second fault strikes within the failover that the first has caused, or just after it.
	quickGap, slowGap = 300 * time.Millisecond, 1500 * time.Millisecond
	// Most faults outlast unhealthy-after and stall-after; a few outlast demote-timeout.
	usualHold, longHold = 2500 * time.Millisecond, 6 * time.Second
)

// schedule depends on its arguments alone. A longer one starts with a shorter one.
func schedule(seed uint64, count int) (rounds []round) {
	random := rand.New(rand.NewPCG(seed, 0))
	for count > 0 {
		next := drawRound(random)
		next = next[:min(len(next), count)]
		rounds, count = append(rounds, next), count-len(next)
	}
	return rounds
}

func drawRound(random *rand.Rand) (blows round) {
	for range pick(random, []int{1, 1, 1, 2, 2, mostAtOnce}) {
		blows = append(blows, drawBlow(random))
	}
	hold := pick(random, []time.Duration{usualHold, usualHold, usualHold, usualHold, usualHold, longHold})
	blows[len(blows)-1].lasts = hold/4 + upTo(random, hold*3/4)
	return blows
}

func drawBlow(random *rand.Rand) blow {
	f := &faults[random.IntN(len(faults))]
	b := blow{fault: f, victim: pick(random, f.victims), lasts: upTo(random, pick(random, []time.Duration{quickGap, slowGap}))}
	for b.peer = b.victim; b.peer == b.victim; {
		b.peer = pick(random, everyone)
	}
	return b
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}
