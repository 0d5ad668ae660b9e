package fsm

import (
	"flag"
	"os"
	"testing"

	machine "github.com/looplab/fsm"
)

var update = flag.Bool("update", false, "rewrite the state diagram")

const diagramPage = `# States

This page is generated from the table of edges in ` + "`fsm/state.go`" + `; ` + "`make generate`" + ` rewrites it.
An arrow is a change of a node's assigned state. The monitor refuses to log any other.
[Architecture](architecture.md#states) says what each state means.

`

func TestDiagramIsCurrent(t *testing.T) {
	diagram, err := machine.VisualizeForMermaidWithGraphType(newMachine(), machine.StateDiagram)
	if err != nil {
		t.Fatal(err)
	}
	want := diagramPage + "```mermaid\n" + diagram + "```\n"
	if *update {
		if err := os.WriteFile("../docs/states.md", []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile("../docs/states.md"); string(got) != want {
		t.Error("docs/states.md is out of date: run make generate")
	}
}

// The library overwrites a duplicate without a word, and rejects an edge to the same state.
func TestEdgesAreDistinctAndLeadElsewhere(t *testing.T) {
	reasons, pairs := map[string]bool{}, map[transition]bool{}
	for _, e := range edges {
		if reasons[e.why] {
			t.Errorf("two edges are called %q", e.why)
		}
		reasons[e.why] = true
		for _, source := range e.from {
			pair := transition{source, e.to}
			if source == e.to || pairs[pair] || !transitions()[pair] {
				t.Errorf("the edge from %s to %s is a loop, a duplicate or not allowed", source, e.to)
			}
			pairs[pair] = true
		}
	}
}

func TestOnlyAFounderOrAFencedCandidateBecomesWritable(t *testing.T) {
	for pair := range transitions() {
		founding := pair.to == Single && (pair.from == Init || pair.from == WaitStandby)
		if pair.to.Writable() && !pair.from.Writable() && !founding && pair.from != StopReplication {
			t.Errorf("%s leads straight to %s", pair.from, pair.to)
		}
	}
}

func TestEveryStateButDroppedCanBecomeThePrimary(t *testing.T) {
	leads := map[State]bool{Primary: true}
	for range edges {
		for pair := range transitions() {
			leads[pair.from] = leads[pair.from] || leads[pair.to]
		}
	}
	for pair := range transitions() {
		if leads[pair.to] == (pair.to == Dropped) {
			t.Errorf("can %s become the primary? %t", pair.to, leads[pair.to])
		}
	}
}
