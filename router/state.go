package router

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxCustomSettings bounds the names with a dot that a session may set.
const maxCustomSettings = 1000

// A setting is a run-time or start-up parameter with its value.
type setting struct{ name, value string }

func (s setting) mutesWarnings() bool {
	return s.name == "client_min_messages" && s.value == "error"
}

// A certainty says how far the last audit still describes the session.
type certainty uint8

const (
	verified  certainty = iota // nothing has run since
	presumed                   // only statements that show no sign of changing it
	ageing                     // functions that were harmless a while ago
	outOfDate                  // statements or functions that may change it
)

// A state is what a session has on its server outside any transaction.
type state struct {
	certainty  certainty
	settings   []setting
	statements statements
	// customNames may be set. The server does not list such settings, so their
	// names are gathered from the SQL that passes.
	customNames map[string]struct{}
	holds       string // what the last audit found that cannot move
	pinned      string // what cannot move, and no audit would find
	prepared    effect // what an EXECUTE may do
	maybeQuiet  bool   // warnings may have been turned off since the last audit
	calledOut   bool   // unknown functions have run since the last audit
}

// obstacle says why the session cannot be restored elsewhere, if it cannot.
func (st *state) obstacle() string {
	switch {
	case st.pinned != "":
		return st.pinned
	case st.holds != "":
		return st.holds
	case st.certainty == outOfDate:
		return "its last statements may have changed its settings, locks or temporary objects"
	}
	if name, found := st.statements.incomplete(); found {
		return fmt.Sprintf("the router has no copy of prepared statement %q, which is too large or ambiguous", name)
	}
	return ""
}

func (st *state) quiet() bool {
	return st.maybeQuiet || slices.ContainsFunc(st.settings, setting.mutesWarnings)
}

// ran notes that a statement with effect e is on its way to the server.
func (st *state) ran(e effect, called *functions) {
	if e.has(prepares) {
		st.prepared |= e & lasting &^ changesSession
	}
	if e.has(executes) {
		e |= st.prepared
	}
	now := presumed
	if e.has(callsUnknown | callsFunctions&^called.harmless) {
		now, st.calledOut = outOfDate, true
	} else if e.has(callsFunctions) && time.Since(called.vetted) > vettingLife {
		now, st.calledOut = ageing, true
	}
	if e.has(changesSession | callsSetter) {
		now = outOfDate
	}
	st.certainty = max(st.certainty, now)
	st.maybeQuiet = st.maybeQuiet || e.has(touchesWarnings)
	if e.has(computesName) {
		st.pinned = "it called set_config with a name that the router could not read"
	}
	if e.has(loadsLibrary) {
		st.pinned = "it loaded a library"
	}
}

func (st *state) noteName(name string) {
	if !strings.Contains(name, ".") || !customName.MatchString(name) {
		return
	}
	if st.customNames == nil {
		st.customNames = map[string]struct{}{}
	}
	name = foldASCII(name)
	if _, known := st.customNames[name]; !known && len(st.customNames) >= maxCustomSettings {
		st.pinned = fmt.Sprintf("it has more than %d custom settings", maxCustomSettings)
		return
	}
	st.customNames[name] = struct{}{}
}
