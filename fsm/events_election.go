package fsm

import (
	"fmt"
	"strings"
	"time"
)

// Election runs from the end of one reign to the start of the next.
type Election struct {
	Started   Revision  `json:"started"`
	StartedAt time.Time `json:"started_at"`
	// Preferred is the target of a switchover.
	Preferred NodeName `json:"preferred,omitempty"`
	// Passed lists nodes to use only if no others will do: a primary that is meant to go, and those that failed a round.
	Passed NodeSet `json:"passed"`
	// Forced is the operator's word that commits may be lost, and that the missing nodes are down.
	Forced bool `json:"forced,omitempty"`
	// LastSeen is the old primary's last known position. It is set only if
	// that primary is known to stop at the end of its lease.
	LastSeen Position `json:"last_seen"`
	// Lease is the old primary's. Settings that change after its loss never reach it.
	Lease Lease `json:"lease"`
	Fence Fence `json:"fence,omitempty"`
	// Required, once known, is a position that holds every acknowledged commit.
	Required Position `json:"required"`
	// Round is nil while positions are being gathered, which they have been since GatheringAt.
	Round       *Round    `json:"round,omitempty"`
	GatheringAt time.Time `json:"gathering_at"`
}

// Round is one candidate's attempt to become the primary.
type Round struct {
	Candidate NodeName `json:"candidate"`
	// Source has reached Target. It is the candidate itself, or a node to fetch the missing WAL from.
	Source NodeName `json:"source"`
	Target Position `json:"target"`
	// Sync is the quorum that the new reign will start with.
	Sync     Sync      `json:"sync"`
	Chosen   Revision  `json:"chosen,omitempty"`
	ChosenAt time.Time `json:"chosen_at,omitzero"`
}

// Fence is what keeps an old primary from acknowledging commits.
type Fence string

const (
	unfenced      Fence = ""
	fenceQuorum   Fence = "quorum"
	fenceKeeper   Fence = "keeper"
	fenceCommand  Fence = "command"
	fenceTimeout  Fence = "demote_timeout"
	fenceOperator Fence = "operator"
)

func (f *Formation) startElection(at Record) {
	f.Election = &Election{Started: at.Revision, StartedAt: at.Time, GatheringAt: at.Time, Lease: f.lease(), Passed: NodeSet{f.Reign.Primary}}
	if f.Switchover != nil {
		f.Election.Preferred = f.Switchover.To
	}
	f.Switchover = nil
}

// A cause is why a primary counts as lost.
type cause string

const (
	causeExited      cause = "exited"
	causeSilent      cause = "silent"
	causeCutOff      cause = "cut_off"
	causeStalled     cause = "stalled"
	causeNotPromoted cause = "not_promoted"
	causeOperator    cause = "operator"
)

type primaryLost struct {
	Node      NodeName      `json:"node"`
	Cause     cause         `json:"cause"`
	For       time.Duration `json:"for,omitempty"`
	Witnesses NodeSet       `json:"witnesses,omitempty"`
	LastSeen  Position      `json:"last_seen"`
}

func (e primaryLost) String() string {
	lasted := e.For.Round(time.Millisecond)
	switch e.Cause {
	case causeExited:
		return fmt.Sprintf("%s says that its PostgreSQL has stopped", e.Node)
	case causeSilent:
		return fmt.Sprintf("%s has been silent for %s, and %s cannot reach it either", e.Node, lasted, e.Witnesses)
	case causeCutOff:
		return fmt.Sprintf("%s is up, but cut off from %s", e.Node, e.Witnesses)
	case causeStalled:
		return fmt.Sprintf("the disk or the postmaster of %s has been stalled for %s", e.Node, lasted)
	case causeNotPromoted:
		return fmt.Sprintf("%s has not become writable in %s", e.Node, lasted)
	default:
		return fmt.Sprintf("an operator asked for a failover from %s", e.Node)
	}
}

func (e primaryLost) apply(f *Formation, at Record) {
	f.startElection(at)
	f.Election.LastSeen = e.LastSeen
	if e.Cause == causeExited || e.Cause == causeSilent {
		f.Election.Passed = nil // If it is back in time to vote, nothing speaks against it.
	}
	if e.Cause == causeOperator || at.Time.Sub(f.Reign.GrantedAt) > stableReign {
		f.Streak = 0
	}
	f.Streak++
}

type primaryRetired struct {
	Node  NodeName `json:"node"`
	Clean bool     `json:"clean"`
}

func (e primaryRetired) String() string {
	if e.Clean {
		return fmt.Sprintf("%s has shut down for the switchover", e.Node)
	}
	return fmt.Sprintf("%s is slow to shut down, so its standbys leave it", e.Node)
}

func (primaryRetired) apply(f *Formation, at Record) { f.startElection(at) }

type dataLossAllowed struct {
	Risk string `json:"risk"`
}

func (e dataLossAllowed) String() string { return "an operator forces the failover: " + e.Risk }

func (dataLossAllowed) apply(f *Formation, _ Record) { f.Election.Forced = true }

type primaryFenced struct {
	Node     NodeName `json:"node"`
	Fence    Fence    `json:"fence"`
	Detached NodeSet  `json:"detached,omitempty"`
}

func (e primaryFenced) String() string {
	switch e.Fence {
	case fenceQuorum:
		if len(e.Detached) == 0 {
			return fmt.Sprintf("%s is fenced by the quorum: it has too few standbys to acknowledge anything", e.Node)
		}
		return fmt.Sprintf("%s is fenced by the quorum: without %s it can acknowledge nothing", e.Node, e.Detached)
	case fenceKeeper:
		return fmt.Sprintf("%s is fenced by its keeper, which has stopped it", e.Node)
	case fenceCommand:
		return fmt.Sprintf("%s is fenced by the fence command", e.Node)
	case fenceOperator:
		return fmt.Sprintf("%s is taken to be down on the operator's word alone: its lease would not stop it", e.Node)
	default:
		return fmt.Sprintf("%s is fenced by the demote timeout, which has run out", e.Node)
	}
}

func (e primaryFenced) apply(f *Formation, _ Record) { f.Election.Fence = e.Fence }

type candidateChosen struct {
	Round   Round    `json:"round"`
	Ballots []ballot `json:"ballots"`
	// Required is unknown if commits may be lost.
	Required Position `json:"required"`
}

func (e candidateChosen) String() string {
	compared := make([]string, len(e.Ballots))
	for i, b := range e.Ballots {
		compared[i] = fmt.Sprintf("%s at %s", b.Node, b.End)
	}
	text := fmt.Sprintf("%s is chosen (%s)", e.Round.Candidate, strings.Join(compared, "; "))
	if e.Round.Source != e.Round.Candidate {
		text += fmt.Sprintf(", and first fetches WAL from %s", e.Round.Source)
	}
	if !e.Required.Known() {
		text += "; commits past " + e.Round.Target.String() + " are given up"
	}
	return text
}

func (e candidateChosen) apply(f *Formation, at Record) {
	e.Round.Chosen, e.Round.ChosenAt = at.Revision, at.Time
	f.Election.Round = &e.Round
	if e.Required.Known() {
		f.Election.Required = e.Required
	}
}

type candidateWithdrawn struct {
	Node   NodeName `json:"node"`
	Why    string   `json:"why"`
	Passed NodeSet  `json:"passed"`
}

func (e candidateWithdrawn) String() string {
	return fmt.Sprintf("%s is no longer the candidate: %s", e.Node, e.Why)
}

func (e candidateWithdrawn) apply(f *Formation, at Record) {
	f.Election.Round, f.Election.GatheringAt, f.Election.Passed = nil, at.Time, e.Passed
}
