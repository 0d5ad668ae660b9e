package drill

import (
	"fmt"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

// Report is a drill's verdict.
type Report struct {
	Passed bool   `json:"passed"`
	Seed   uint64 `json:"seed"`
	// Faults counts those that were struck, and Reigns the primaries that took writes, the first included.
	Faults int `json:"faults"`
	Reigns int `json:"reigns"`
	// SlowestRecovery runs from a healing until the cluster was whole and every route took writes.
	SlowestRecovery time.Duration `json:"slowest_recovery_ns"`
	// Unsettled says why the drill ended early. There is then no Verdict, for want of a primary to read from.
	Unsettled string `json:"unsettled,omitempty"`
	*ledger.Verdict
}

// String is the report for a person.
func (r Report) String() string {
	again := fmt.Sprintf("To run it again: ctl drill --seed %d --faults %d", r.Seed, r.Faults)
	switch {
	case r.Verdict == nil:
		return fmt.Sprintf("FAILED: after fault %d the cluster did not recover by itself:\n%s\n%s", r.Faults, r.Unsettled, again)
	case !r.Passed:
		return fmt.Sprintf("%s\nFAILED: %s\n%s", r.counts(), r.Err(), again)
	}
	return fmt.Sprintf("%s\nPASSED: %d faults with seed %d. Nothing was lost, no two nodes acknowledged at once, and no operator was needed.",
		r.counts(), r.Faults, r.Seed)
}

func (r Report) counts() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%-16s %12s %8s %14s\n", "writes by way of", "acknowledged", "failed", "longest pause")
	for _, t := range r.Routes {
		fmt.Fprintf(&text, "%-16s %12d %8d %12.2f s\n", t.Route, t.Acknowledged, t.Failed, t.LongestPause.Seconds())
	}
	fmt.Fprintf(&text, "(Writing to every node includes the standbys, which must refuse.)\n\n")
	fmt.Fprintf(&text, "changes of primary                %6d\n", r.Reigns-1)
	fmt.Fprintf(&text, "slowest recovery after healing    %6.1f s\n", r.SlowestRecovery.Seconds())
	fmt.Fprintf(&text, "writes lost                       %6d\n", r.Lost)
	fmt.Fprintf(&text, "writes duplicated                 %6d\n", r.Duplicated)
	fmt.Fprintf(&text, "stale results                     %6d\n", r.Stale)
	fmt.Fprintf(&text, "acknowledged by a second primary  %6d\n", r.Overlapping)
	fmt.Fprintf(&text, "applied, though refused           %6d\n", r.Misreported)
	return text.String()
}
