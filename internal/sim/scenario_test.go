package sim

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected output")

// A scenario is a file of commands. What each must cause stands indented below it.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := act(t, string(want))
			if *update {
				err = os.WriteFile(file, []byte(got), 0o600)
			} else if got != string(want) {
				t.Errorf("%s went otherwise (if that is right, run the test with -update):\n%s", file, got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type stage struct {
	*world
	t      *testing.T
	output strings.Builder
	quiet  bool
}

func act(t *testing.T, script string) string {
	t.Helper()
	s := &stage{world: newWorld(0), t: t}
	s.steady = true
	s.startWriters()
	s.monitor.onRecord = func(r fsm.Record) {
		if !s.quiet && r.Type() != "StateReported" {
			s.say(r.Event.String())
		}
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.output.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
			s.quiet = words[0] == "quietly"
			s.obey(slices.DeleteFunc(words, func(word string) bool { return word == "quietly" }))
		}
		if s.violation != nil {
			t.Fatalf("%s\n%v", s.output.String(), s.violation)
		}
	}
	return s.output.String()
}

func (s *stage) say(text string) {
	s.output.WriteString("    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n")
}

func (s *stage) obey(words []string) {
	switch verb, rest := words[0], words[1:]; verb {
	case "formation", "add":
		s.join(verb == "formation", rest)
	case "run":
		s.run(rest[0])
	case "until":
		s.until(fsm.NodeName(rest[0]), fsm.State(rest[len(rest)-1]))
	case "settle":
		s.mustSettle("in the scenario")
	case "status":
		s.tellStatus()
	case "mend":
		for _, r := range s.mends {
			victim := string(r.host.name)
			if strings.HasSuffix(r.fault, "the monitor") && !strings.HasPrefix(r.fault, "cut") {
				victim = "monitor"
			}
			if len(rest) == 0 || slices.Contains(rest, victim) {
				r.mend()
			}
		}
	case "between":
		a, b := s.host(fsm.NodeName(rest[0])), s.host(fsm.NodeName(rest[2]))
		s.strike(fault{"cut", func(*host) func() { return s.cut(a.place, b.place) }}, a, time.Hour)
	case "ctl":
		if err := s.ctl(rest); err != nil {
			s.say("refused: " + err.Error())
		}
	default:
		s.inflict(fsm.NodeName(strings.TrimSuffix(verb, ":")), strings.Join(rest, " "))
	}
}

// join takes nodes such as "a", "b=90" for a priority, and "c=async".
func (s *stage) join(settle bool, nodes []string) {
	s.quiet = s.quiet || settle
	for _, node := range nodes {
		name, option, _ := strings.Cut(node, "=")
		priority, err := strconv.Atoi(option)
		if err != nil {
			priority = 50
		}
		s.addHost(fsm.NodeName(name), priority, option != "async")
		if settle {
			s.runFor(time.Second)
		}
	}
	if settle {
		s.mustSettle("at the start")
	}
}

func (s *stage) run(span string) {
	length, err := time.ParseDuration(span)
	if err != nil {
		s.t.Fatal(err)
	}
	start := s.now
	s.runFor(length)
	var writers []string
	for _, c := range s.judge.kept {
		if c.acknowledgedAt > start {
			writers = append(writers, string(c.host.name))
		}
	}
	if len(writers) == 0 {
		s.say("(no write is acknowledged)")
	} else {
		s.say(fmt.Sprintf("(writes: %d sent, %d acknowledged, by %s)", length/writeInterval, len(writers), strings.Join(slices.Compact(writers), ", then ")))
	}
}

func (s *stage) until(name fsm.NodeName, state fsm.State) {
	for end := s.now + time.Minute; s.now < end; s.runFor(200 * time.Microsecond) {
		if slices.ContainsFunc(s.monitor.formation.Nodes, func(n fsm.Node) bool { return n.Name == name && n.Assigned == state }) {
			return
		}
	}
	s.t.Fatalf("%s\n%s is never assigned %s", s.output.String(), name, state)
}

func (s *stage) tellStatus() {
	status := s.monitor.status()
	for _, n := range status.Nodes {
		s.say(fmt.Sprintf("%s is assigned %s, and its PostgreSQL is %s", n.Name, n.Assigned, s.host(n.Name).server.state))
	}
	for _, finding := range status.Diagnosis {
		s.say("! " + finding)
	}
}

func (s *stage) inflict(name fsm.NodeName, what string) {
	known := append([]fault{overrideQuorum, {"promote by hand", func(h *host) func() {
		h.server.wal = h.server.wal.next(h.server.wal.Timeline + 1)
		return killPostgres.inject(h)
	}}, {"empty the monitor", func(*host) func() {
		mend := s.loseMonitor(true)
		s.monitor.restore(&fsm.Formation{Name: formationName})
		return mend
	}}}, everyFault...)
	i := slices.IndexFunc(known, func(f fault) bool { return f.name == what })
	if i < 0 || s.host(name) == nil {
		s.t.Fatalf("there is no such command or fault: %s %s", name, what)
	}
	s.strike(known[i], s.host(name), time.Hour)
}

func (s *stage) ctl(words []string) error {
	last := fsm.NodeName(words[len(words)-1])
	switch words[0] {
	case "switchover":
		return s.switchover(last)
	case "failover":
		return s.failover(last == "--allow-data-loss")
	case "drop":
		return s.onNode(fsm.DropNode, last)
	case "enable":
		return s.onNode(fsm.EnableMaintenance, last)
	case "disable":
		return s.onNode(fsm.DisableMaintenance, last)
	case "recover":
		return s.monitor.command(fsm.Recover)
	case "fence-command":
		s.monitor.fenceCommand = s.powerOff
		return nil
	}
	if len(words) == 4 {
		return s.setNode(fsm.NodeName(words[1]), words[2], words[3])
	}
	return s.setFormation(words[1], words[2])
}
