package fsm

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
)

// The sample is a log of format 1 with every type of event in it, and the state that it folds to.
func TestAStoredLogOpensWhole(t *testing.T) {
	log, errLog := os.ReadFile("testdata/events-v1.jsonl")
	state, errState := os.ReadFile("testdata/formation-v1.json")
	if errLog != nil || errState != nil {
		t.Fatal(errLog, errState)
	}
	var folded, want Formation
	seen := map[EventType]bool{}
	for line := range bytes.Lines(log) {
		var r Record
		if err := json.Unmarshal(line, &r); err != nil {
			t.Fatal(err)
		}
		if again := encode(t, r); again != strings.TrimSpace(string(line)) {
			t.Errorf("%s is written back as %s", line, again)
		}
		before, beforeText := folded, encode(t, folded)
		folded, seen[r.Type()] = Apply(folded, r), true
		if encode(t, before) != beforeText {
			t.Errorf("%s changed the formation that it was applied to", r.Type())
		}
	}
	if err := json.Unmarshal(state, &want); err != nil || encode(t, folded) != encode(t, want) {
		t.Errorf("the log folds to %s (%v)", encode(t, folded), err)
	}
	for name := range eventTypes {
		if !seen[name] {
			t.Errorf("the sample has no %s", name)
		}
	}
}

func TestAnEventFromANewerReleaseIsRefused(t *testing.T) {
	var r Record
	err := json.Unmarshal([]byte(`{"revision": 9, "type": "NodeTeleported", "details": {}}`), &r)
	if err == nil || !strings.Contains(err.Error(), "newer pgbaton") {
		t.Errorf("got %v", err)
	}
}

func encode[T Record | Formation](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
