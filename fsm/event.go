package fsm

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// Event is a fact about a formation, with the evidence for it. String tells it to a person.
type Event interface {
	fmt.Stringer
	apply(f *Formation, at Record)
}

// EventType is an event's name in the log and in ctl's output.
type EventType string

// The types that mark the end of a switchover or a failover.
const (
	EventPrimaryWritable     EventType = "PrimaryWritable"
	EventSwitchoverAbandoned EventType = "SwitchoverAbandoned"
)

// eventTypes is part of the stored format: add to it, and rename nothing.
var eventTypes = map[EventType]Event{
	"FormationCreated":       formationCreated{},
	"SettingChanged":         settingChanged{},
	"HostAdmitted":           hostAdmitted{},
	"NodeRegistered":         nodeRegistered{},
	"NodeMoved":              nodeMoved{},
	"NodeLeaving":            nodeLeaving{},
	"NodeRemoved":            nodeRemoved{},
	"StateAssigned":          stateAssigned{},
	"StateReported":          stateReported{},
	"BatonGranted":           batonGranted{},
	EventPrimaryWritable:     primaryWritable{},
	"QuorumRequested":        quorumRequested{},
	"QuorumConfirmed":        quorumConfirmed{},
	"QuorumVoided":           quorumVoided{},
	"SwitchoverRequested":    switchoverRequested{},
	"RoutersDraining":        routersDraining{},
	EventSwitchoverAbandoned: switchoverAbandoned{},
	"PrimaryLost":            primaryLost{},
	"PrimaryRetired":         primaryRetired{},
	"DataLossAllowed":        dataLossAllowed{},
	"PrimaryFenced":          primaryFenced{},
	"CandidateChosen":        candidateChosen{},
	"CandidateWithdrawn":     candidateWithdrawn{},
	"MonitorRestored":        monitorRestored{},
	"FormationRecovered":     formationRecovered{},
	"FormationVerified":      formationVerified{},
}

// Record is an event in its place in the log.
type Record struct {
	Revision  Revision
	Time      time.Time
	Formation FormationName
	// Actor is the operator who caused the event. It is empty for the monitor's own.
	Actor string
	Event Event
}

// Type names the record's event.
func (r Record) Type() EventType {
	for name, example := range eventTypes {
		if reflect.TypeOf(example) == reflect.TypeOf(r.Event) {
			return name
		}
	}
	return ""
}

type storedRecord struct {
	Revision  Revision        `json:"revision"`
	Time      time.Time       `json:"time"`
	Formation FormationName   `json:"formation"`
	Actor     string          `json:"actor,omitempty"`
	Type      EventType       `json:"type"`
	Details   json.RawMessage `json:"details"`
}

// MarshalJSON writes the record as the log stores it.
func (r Record) MarshalJSON() ([]byte, error) {
	details, err := json.Marshal(r.Event)
	if err != nil {
		return nil, fmt.Errorf("encode event %d: %w", r.Revision, err)
	}
	return json.Marshal(storedRecord{r.Revision, r.Time, r.Formation, r.Actor, r.Type(), details})
}

// UnmarshalJSON reads what MarshalJSON wrote, and refuses a type that it does not know.
func (r *Record) UnmarshalJSON(data []byte) error {
	var stored storedRecord
	if err := json.Unmarshal(data, &stored); err != nil {
		return fmt.Errorf("decode an event: %w", err)
	}
	example, known := eventTypes[stored.Type]
	if !known {
		return fmt.Errorf("event %d is of type %q, which a newer pgbaton wrote: upgrade this program", stored.Revision, stored.Type)
	}
	details := reflect.New(reflect.TypeOf(example))
	if err := json.Unmarshal(stored.Details, details.Interface()); err != nil {
		return fmt.Errorf("decode event %d: %w", stored.Revision, err)
	}
	event, _ := reflect.TypeAssert[Event](details.Elem())
	*r = Record{stored.Revision, stored.Time, stored.Formation, stored.Actor, event}
	return nil
}

// Apply returns the formation after one more event. It leaves f as it was.
func Apply(f Formation, r Record) Formation {
	before := f.lease()
	f.Nodes = slices.Clone(f.Nodes)
	f.Election, f.Switchover = copyOf(f.Election), copyOf(f.Switchover)
	r.Event.apply(&f, r)
	f.Name, f.Revision = r.Formation, r.Revision
	if !f.lease().equal(before) {
		f.LeaseChanged = r.Revision
	}
	if f.Streak > 0 && f.whole() {
		f.Streak = 0
	}
	return f
}

func copyOf[T Election | Switchover](original *T) *T {
	if original == nil {
		return nil
	}
	return new(*original)
}

// newest appends to a copy of list, and forgets the oldest entries past the limit.
func newest[T ~string](list []T, entry T, limit int) []T {
	return slices.Concat(list[max(0, len(list)+1-limit):], []T{entry})
}
