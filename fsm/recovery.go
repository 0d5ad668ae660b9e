package fsm

import (
	"fmt"
	"time"
)

// Recovery marks a formation whose log was lost or restored. Nothing is decided
// until every keeper has shown its copy. A keeper stores an assignment before it
// acts on it, so the newest copy holds every decision that ever had an effect.
type Recovery struct {
	// Basis is the revision that this state had in the log that it came from.
	Basis Revision `json:"basis"`
}

// Restored is the event to append to each formation of a log that was restored from a backup.
func Restored() Event { return monitorRestored{} }

// LeastRevision is the lowest revision that the log may give the event.
// Keepers ignore revisions below those that they have seen, so the log must skip ahead of a recovered copy.
func LeastRevision(e Event) Revision {
	if recovered, ok := e.(formationRecovered); ok {
		return recovered.Copy.Revision + 1
	}
	return 0
}

// Recover takes the operator's word that the keepers not heard from know nothing newer.
func Recover(f Formation, heard Observations, now time.Time) ([]Event, error) {
	d := newDecider(f, heard, now)
	if f.ID == "" {
		return nil, d.ready()
	}
	if f.Recovery == nil {
		return nil, refuse(NotNow, "formation %s needs no recovery: the monitor's log is up to date", f.Name)
	}
	d.emit(formationVerified{Unheard: d.unheard()})
	return d.outcome()
}

// learnFromKeepers reports whether the log is in doubt, in which case no other rule may run.
func (d *decider) learnFromKeepers() bool {
	if newer := d.newestCopy(); newer != nil {
		d.emit(formationRecovered{Copy: *newer})
		return true
	}
	if d.Recovery == nil {
		return false
	}
	if len(d.unheard()) == 0 {
		d.emit(formationVerified{})
	}
	return true
}

// newestCopy returns a keeper's copy that is ahead of the log, if there is one.
func (v *view) newestCopy() (newest *Formation) {
	for _, o := range v.heard.Keepers {
		if c := o.Copy; c != nil && v.supersededBy(c) && (newest == nil || c.Revision > newest.Revision) {
			newest = c
		}
	}
	return newest
}

// supersededBy also lets a real formation displace one that a newcomer has
// begun under an empty monitor, for as long as that one has taken no write.
func (f *Formation) supersededBy(c *Formation) bool {
	if c.ID != f.ID {
		return f.ID == "" || c.founded() && !f.founded()
	}
	return c.Reign.Epoch > f.Reign.Epoch || c.Reign.Epoch == f.Reign.Epoch && c.Revision > f.basis()
}

func (f *Formation) basis() Revision {
	if f.Recovery != nil {
		return f.Recovery.Basis
	}
	return f.Revision
}

func (v *view) unheard() NodeSet {
	return v.names(func(n *Node) bool {
		_, heard := v.heard.Keepers[n.Key]
		return !heard
	})
}

type monitorRestored struct{}

func (monitorRestored) String() string {
	return "the monitor was restored from a backup, and waits to hear what the keepers know"
}

func (monitorRestored) apply(f *Formation, _ Record) { f.Recovery = &Recovery{Basis: f.basis()} }

type formationRecovered struct {
	Copy Formation `json:"copy"`
}

func (e formationRecovered) String() string {
	return fmt.Sprintf("a keeper knows more than the log: the formation is taken up at revision %d, in epoch %d, with %s as its primary",
		e.Copy.Revision, e.Copy.Reign.Epoch, e.Copy.Reign.Primary)
}

func (e formationRecovered) apply(f *Formation, _ Record) {
	*f = e.Copy
	f.Recovery = &Recovery{Basis: e.Copy.Revision}
}

type formationVerified struct {
	Unheard NodeSet `json:"unheard,omitempty"`
}

func (e formationVerified) String() string {
	if len(e.Unheard) > 0 {
		return fmt.Sprintf("an operator vouches that the log is no older than what %s would know; decisions resume", e.Unheard)
	}
	return "every keeper has been heard, and none knows anything newer; decisions resume"
}

func (formationVerified) apply(f *Formation, _ Record) { f.Recovery = nil }
