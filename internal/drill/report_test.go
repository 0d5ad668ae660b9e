package drill

import (
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

func TestAFailedDrillSaysWhyAndHowToRunItAgain(t *testing.T) {
	for why, report := range map[string]Report{
		"no primary":    {Seed: 7, Faults: 12, Unsettled: "no primary"},
		"3 writes lost": {Seed: 7, Faults: 12, Verdict: &ledger.Verdict{Lost: 3}},
	} {
		text := report.String()
		for _, want := range []string{"FAILED", why, "ctl drill --seed 7 --faults 12"} {
			if !strings.Contains(text, want) {
				t.Errorf("%q is missing from:\n%s", want, text)
			}
		}
	}
}
