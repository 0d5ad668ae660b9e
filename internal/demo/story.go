package demo

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
)

// A story is the demo's wording.
type story struct{ out io.Writer }

func (s story) chapter(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, "\n==> %s\n", fmt.Sprintf(format, args...))
}

func (s story) line(format string, args ...any) {
	_, _ = fmt.Fprintln(s.out, strings.TrimRight("    "+fmt.Sprintf(format, args...), " "))
}

func (s story) quote(text string) {
	for line := range strings.Lines(text) {
		s.line("%s", strings.TrimRight(line, "\n"))
	}
}

// bookkeeping is left to ctl show events.
var bookkeeping = []fsm.EventType{"StateAssigned", "StateReported", "QuorumRequested", "QuorumConfirmed", "HostAdmitted"}

func (s story) change(change Change, events []lab.Event) {
	for _, event := range events {
		if !slices.Contains(bookkeeping, event.Type) {
			s.line("%5d ms  %s", event.Time.Sub(events[0].Time).Milliseconds(), event.Description)
		}
	}
	s.line("")
	s.line("%s is the primary, and %s is back as a standby.", change.To, change.From)
	s.line("Writes paused for %d ms, and %d failed.", change.LongestPause.Milliseconds(), change.Failed)
}

func (s story) summary(report Report) {
	writes := report.Route(lab.ViaRouter)
	s.chapter("Result")
	s.line("pause in the switchover  %5d ms", report.Switchover.LongestPause.Milliseconds())
	s.line("pause in the crash       %5d ms", report.Failover.LongestPause.Milliseconds())
	s.line("writes acknowledged      %5d", writes.Acknowledged)
	s.line("writes failed            %5d", writes.Failed)
	s.line("writes lost              %5d", report.Lost)
	s.line("writes duplicated        %5d", report.Duplicated)
}

func (s story) farewell() {
	s.chapter("The cluster is removed. To keep one to play with: %s demo --keep", os.Args[0])
}

func (s story) invitation(kept Kept, variables []string) {
	s.chapter("The cluster is still up, with its data and logs in %s", kept.Dir)
	s.line("It asks for no password, so any user of this machine can get in. Try:")
	s.line("")
	s.line("export %s", strings.Join(variables, " "))
	s.line("%s show state", os.Args[0])
	s.line("%s perform switchover", os.Args[0])
	s.line("psql '%s'", kept.Router)
	s.line("")
	s.line("To stop it and remove its files: kill %d", kept.PID)
}
