package fsm

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Registration is what a keeper says of itself each time that it starts.
type Registration struct {
	Formation FormationName
	// FormationID is empty until the keeper has had an assignment.
	FormationID FormationID
	Name        NodeName
	Key         NodeKey
	Address     Address
	// CandidatePriority and ReplicationQuorum count only the first time.
	CandidatePriority int
	ReplicationQuorum bool
	// Database is empty unless the operator named one.
	Database string
	// SystemID is that of the cluster in PGDATA, or zero if there is none.
	SystemID SystemID
	// MajorVersion is that of the keeper's PostgreSQL programs.
	MajorVersion int
}

// Register lets a keeper in, or recognises it. It returns no events if nothing is new.
func Register(f Formation, heard Observations, now time.Time, r Registration) ([]Event, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	f.Name = r.Formation
	d := newDecider(f, heard, now)
	if err := d.recognise(r); err != nil {
		return nil, err
	}
	if n := d.lookUp(r.Name); n != nil {
		return d.welcomeBack(n, r)
	}
	return d.welcome(r)
}

// Admit lets a host, given by its IP address, connect to the nodes. It returns no events if it already may.
func Admit(f Formation, host netip.Addr) []Event {
	text := host.Unmap().WithZone("").String()
	if len(f.Nodes) == 0 || f.Recovery != nil || !host.IsValid() || slices.Contains(f.Admitted, text) {
		return nil
	}
	return []Event{hostAdmitted{Host: text}}
}

func (r Registration) check() error {
	formation, errFormation := ParseFormationName(string(r.Formation))
	name, errName := ParseNodeName(string(r.Name))
	if err := cmp.Or(errFormation, errName, r.Address.Check()); err != nil {
		return refuse(Invalid, "%s", err)
	}
	switch {
	case r.Key == "" || len(r.Key) > maxKeyLength:
		return refuse(Invalid, "a keeper's key must have 1 to %d characters", maxKeyLength)
	case formation != r.Formation || name != r.Name:
		return refuse(Invalid, "write the names as %q and %q", formation, name)
	case r.CandidatePriority < 0 || r.CandidatePriority > MaxPriority:
		return refuse(Invalid, "--candidate-priority cannot be %d: give a number from 0 to %d", r.CandidatePriority, MaxPriority)
	case len(r.Database) > maxNameLength || !utf8.ValidString(r.Database) || strings.ContainsFunc(r.Database, unicode.IsControl):
		return refuse(Invalid, "--dbname cannot be %.80q: give up to %d bytes, with no control characters", r.Database, maxNameLength)
	}
	return nil
}

// recognise refuses a keeper that belongs elsewhere, or no longer belongs here.
func (v *view) recognise(r Registration) error {
	owner := v.find(func(n *Node) bool { return n.Key == r.Key || n.FormerKey == r.Key })
	switch {
	case v.Recovery != nil:
		return v.ready()
	case slices.Contains(v.Dropped, r.Key):
		return refuse(NotNow, "%s was dropped from formation %s, or another keeper has taken its place\n  to join again, remove the keeper's state directory and start it anew", r.Name, v.Name)
	case r.FormationID != "" && v.ID != "" && r.FormationID != v.ID:
		return refuse(NotNow, "%s belongs to another formation called %s, which this monitor never had\n  check --monitor and --formation", r.Name, v.Name)
	case r.FormationID != "" && owner == nil:
		return refuse(TryAgain, "this monitor has no record of %s, and is learning formation %s from its keepers", r.Name, v.Name)
	case owner != nil && owner != v.lookUp(r.Name):
		return refuse(NotNow, "this keeper's state belongs to %s\n  start it with --name %s, or give %s directories of its own", owner.Name, owner.Name, r.Name)
	case owner == nil && r.SystemID != 0 && !v.founded():
		return refuse(NotNow, "PGDATA holds another cluster (system identifier %d), and a new formation cannot adopt one\n  give --pgdata an empty directory; nothing was changed", r.SystemID)
	case owner == nil && r.SystemID != 0 && r.SystemID != v.Cluster.SystemID:
		return refuse(NotNow, "PGDATA holds another cluster (system identifier %d), not that of formation %s\n  give --pgdata an empty directory; nothing was changed", r.SystemID, v.Name)
	case v.founded() && r.MajorVersion != 0 && r.MajorVersion != v.Cluster.MajorVersion:
		return refuse(NotNow, "formation %s runs PostgreSQL %d, and this keeper has %d\n  point --pg-bindir at PostgreSQL %[2]d", v.Name, v.Cluster.MajorVersion, r.MajorVersion)
	}
	if other := v.find(func(n *Node) bool { return n.Address == r.Address }); other != nil && other != v.lookUp(r.Name) {
		return refuse(NotNow, "%s is the address of %s\n  choose another --hostname or --pgport, or drop that node: %s", r.Address, other.Name, v.ctl("drop node --name "+string(other.Name)))
	}
	return nil
}

func (d *decider) welcome(r Registration) ([]Event, error) {
	switch {
	case len(d.Nodes) == 0:
		settings := d.Settings
		if d.ID == "" {
			settings = defaultSettings()
		}
		d.emit(formationCreated{ID: cmp.Or(d.ID, FormationID(r.Key)), Database: cmp.Or(r.Database, "postgres"), Settings: settings})
	case len(d.Nodes) == 1 && d.Nodes[0].Leaving == forGood:
		return nil, refuse(TryAgain, "the last node of formation %s, %s, is still being dropped", d.Name, d.Nodes[0].Name)
	case len(d.Nodes) >= MaxNodes:
		return nil, refuse(NotNow, "formation %s has %d nodes, which is the most that it may\n  drop one first: %s", d.Name, MaxNodes, d.ctl("drop node --name NAME"))
	case r.Database != "" && r.Database != d.Cluster.Database:
		return nil, refuse(NotNow, "the database of formation %s is %q, not %q\n  give the same --dbname, or none", d.Name, d.Cluster.Database, r.Database)
	}
	d.emit(nodeRegistered{r.Name, r.Key, r.Address, r.CandidatePriority, r.ReplicationQuorum})
	return d.outcome()
}

// welcomeBack also takes in a keeper that has lost its state, if it stands where its silent predecessor stood.
func (d *decider) welcomeBack(n *Node, r Registration) ([]Event, error) {
	switch {
	case n.Key == r.Key && n.Address == r.Address:
		return nil, nil
	case n.Key != r.Key && n.Address != r.Address:
		return nil, refuse(NotNow, "formation %s already has a node called %s, at %s\n  choose another --name, or drop that one: %s", d.Name, n.Name, n.Address, d.ctl("drop node --name "+string(n.Name)))
	case n.Key != r.Key && !d.silent(n):
		return nil, refuse(TryAgain, "another keeper is reporting as %s, at %s\n  stop it, or choose another --name", n.Name, n.Address)
	}
	d.emit(nodeMoved{Name: n.Name, Key: r.Key, Address: r.Address, Empty: n.Key != r.Key && r.SystemID == 0})
	return d.outcome()
}
