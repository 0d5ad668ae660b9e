package fsm_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func registration(name fsm.NodeName) fsm.Registration {
	return fsm.Registration{
		Formation: "default", Name: name, Key: fsm.NodeKey("key-" + name), Address: fsm.Address{Host: string(name), Port: 5432},
		CandidatePriority: 50, ReplicationQuorum: true, MajorVersion: 15,
	}
}

func fold(f fsm.Formation, events []fsm.Event) fsm.Formation {
	for _, e := range events {
		f = fsm.Apply(f, fsm.Record{Revision: f.Revision + 1, Time: now, Formation: "default", Event: e})
	}
	return f
}

// founded has a writable first node, and others that have only registered.
func founded(t *testing.T, names ...fsm.NodeName) (fsm.Formation, fsm.Observations) {
	t.Helper()
	var f fsm.Formation
	for _, name := range names {
		events, err := fsm.Register(f, fsm.Observations{}, now, registration(name))
		if err != nil {
			t.Fatal(err)
		}
		f = fold(f, events)
	}
	heard := fsm.Observations{Keepers: map[fsm.NodeKey]fsm.Observation{f.Nodes[0].Key: {At: now}}}
	f = fold(f, fsm.Decide(f, heard, now).Events)
	heard.Keepers[f.Nodes[0].Key] = fsm.Observation{At: now, Report: fsm.Report{
		State: fsm.Single, Done: f.Revision, Server: fsm.ServerWritable, SystemID: 7, MajorVersion: 15, Position: fsm.Position{Timeline: 1, LSN: 1},
	}}
	return fold(f, fsm.Decide(f, heard, now).Events), heard
}

func wantRefusal(t *testing.T, events []fsm.Event, err error, grounds fsm.Grounds, says string) {
	t.Helper()
	refusal, refused := errors.AsType[*fsm.Refusal](err)
	if !refused || refusal.Grounds != grounds || !strings.Contains(refusal.Message, says) || len(events) > 0 {
		t.Errorf("got %v and %#v, want no event and a refusal (%d) that says %q", events, err, grounds, says)
	}
}

func TestRegistrationIsRefusedWithItsCause(t *testing.T) {
	f, heard := founded(t, "a", "b")
	for says, c := range map[string]struct {
		grounds fsm.Grounds
		spoil   func(*fsm.Registration)
	}{
		"is not a node name":        {fsm.Invalid, func(r *fsm.Registration) { r.Name = "c'); drop" }},
		"is not a formation name":   {fsm.Invalid, func(r *fsm.Registration) { r.Formation = "" }},
		"is not a host name":        {fsm.Invalid, func(r *fsm.Registration) { r.Address.Host = "c sslmode=disable" }},
		"other hosts can dial":      {fsm.Invalid, func(r *fsm.Registration) { r.Address.Host = "0.0.0.0" }},
		"from 1 to 65535":           {fsm.Invalid, func(r *fsm.Registration) { r.Address.Port = 0 }},
		"from 0 to 100":             {fsm.Invalid, func(r *fsm.Registration) { r.CandidatePriority = 101 }},
		"no control characters":     {fsm.Invalid, func(r *fsm.Registration) { r.Database = "app\ndb" }},
		`is "postgres", not "app"`:  {fsm.NotNow, func(r *fsm.Registration) { r.Database = "app" }},
		"holds another cluster":     {fsm.NotNow, func(r *fsm.Registration) { r.SystemID = 8 }},
		"runs PostgreSQL 15":        {fsm.NotNow, func(r *fsm.Registration) { r.MajorVersion = 16 }},
		"is the address of b":       {fsm.NotNow, func(r *fsm.Registration) { r.Address.Host = "b" }},
		"already has a node called": {fsm.NotNow, func(r *fsm.Registration) { r.Name = "B" }},
		"state belongs to b":        {fsm.NotNow, func(r *fsm.Registration) { r.Key = "key-b" }},
		"another formation":         {fsm.NotNow, func(r *fsm.Registration) { r.FormationID = "elsewhere" }},
		"another keeper is":         {fsm.TryAgain, func(r *fsm.Registration) { r.Name, r.Address.Host = "a", "a" }},
	} {
		r := registration("c")
		c.spoil(&r)
		events, err := fsm.Register(f, heard, now, r)
		wantRefusal(t, events, err, c.grounds, says)
	}
}

func TestAFormationHasAStatedLimit(t *testing.T) {
	names := make([]fsm.NodeName, fsm.MaxNodes)
	for i := range names {
		names[i] = fsm.NodeName(fmt.Sprint("n", i))
	}
	f, heard := founded(t, names...)
	events, err := fsm.Register(f, heard, now, registration("extra"))
	wantRefusal(t, events, err, fsm.NotNow, "has 32 nodes")
}

func TestAKeeperThatLostItsStateReplacesItsPredecessor(t *testing.T) {
	f, heard := founded(t, "a", "b")
	r := registration("b")
	r.Key, r.SystemID = "fresh", 7
	events, err := fsm.Register(f, heard, now, r)
	if err != nil {
		t.Fatal(err)
	}
	f = fold(f, events)
	if a, _ := f.Assignment("fresh"); a.Node != "b" {
		t.Errorf("the new keeper is assigned %+v", a)
	}
	if a, told := f.Assignment("key-b"); !told || a.State != fsm.Dropped {
		t.Errorf("the old keeper is assigned %+v", a)
	}
}

func TestAMistypedDataDirectoryDoesNotShutOutTheRealOne(t *testing.T) {
	f, heard := founded(t, "a")
	mistyped, right := registration("a"), registration("a")
	mistyped.Key, right.FormationID, right.SystemID = "mistyped", f.ID, 7
	for _, r := range []fsm.Registration{mistyped, right} {
		events, err := fsm.Register(f, heard, now.Add(time.Minute), r)
		f = fold(f, events)
		if a, _ := f.Assignment(r.Key); err != nil || a.Node != "a" {
			t.Fatalf("the keeper with key %s is assigned %+v (%v)", r.Key, a, err)
		}
	}
}

func TestSlotNamesNeedNoQuotingAndAreNeverShared(t *testing.T) {
	long := strings.Repeat("x", 62)
	f, _ := founded(t, "Db-1.east", "db_1_east", fsm.NodeName(long+"a"), fsm.NodeName(long+"b"))
	var slots []fsm.SlotName
	for _, n := range f.Nodes {
		slots = append(slots, n.Slot)
	}
	want := []fsm.SlotName{"pgbaton_1_db_1_east", "pgbaton_2_db_1_east", fsm.SlotName("pgbaton_3_" + long[:53]), fsm.SlotName("pgbaton_4_" + long[:53])}
	if !slices.Equal(slots, want) {
		t.Errorf("got %v", slots)
	}
}

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	f, _ := founded(t, "a", "b")
	for _, c := range []struct{ key, value, wantKey, want string }{
		{"unhealthy-after", "500ms", "unhealthy-after", "500ms"},
		{" Unhealthy_After ", " 2 S\r\n", "unhealthy-after", "2s"},
		{"demote-timeout", "1min", "demote-timeout", "1m0s"},
		{"max-data-loss", "16 mb", "max-data-loss", "16MB"},
		{"max-data-loss", "1.5GiB", "max-data-loss", "1536MB"},
		{"max-data-loss", "1000", "max-data-loss", "1000B"},
		{"number-sync-standbys", "1", "number-sync-standbys", "1"},
		{"number-sync-standbys", "AUTO", "number-sync-standbys", "0"},
	} {
		events, err := fsm.SetFormation(f, c.key, c.value)
		changed := fold(f, events)
		if got := changed.LoggedStatus().Settings; err != nil || !slices.Contains(got, fsm.Setting{Key: c.wantKey, Value: c.want}) {
			t.Errorf("%q %q gives %v, %v", c.key, c.value, got, err)
		}
	}
}

func TestBadSettingsAreRefusedWithWhatWouldDo(t *testing.T) {
	f, _ := founded(t, "a", "b")
	for _, c := range []struct{ key, value, says string }{
		{"unhealthy-after", "5", "with its unit"},
		{"unhealthy-after", "1ms", "from 300ms"},
		{"demote-timeout", "2h", "to 1h"},
		{"max-data-loss", "-1MB", "such as 0 or 16MB"},
		{"max-data-loss", "nan", "such as 0 or 16MB"},
		{"max-data-loss", "1e30", "such as 0 or 16MB"},
		{"number-sync-standbys", "-1", "from 0 to 31"},
		{"candidate-priority", "1", "ctl set node --name NAME candidate-priority 1"},
		{"unhealthy", "1s", "the keys are unhealthy-after, "},
	} {
		events, err := fsm.SetFormation(f, c.key, c.value)
		wantRefusal(t, events, err, fsm.Invalid, c.says)
	}
	events, err := fsm.SetNode(f, "B", "replication-quorum", "maybe")
	wantRefusal(t, events, err, fsm.Invalid, "true or false")
	events, err = fsm.SetNode(f, "c", "candidate-priority", "1")
	wantRefusal(t, events, err, fsm.Unknown, "its nodes are a and b")
	events, err = fsm.SetFormation(fsm.Formation{Name: "other"}, "stall-after", "9s")
	wantRefusal(t, events, err, fsm.Unknown, `no formation "other"`)
}

func TestAFormationIsFoundedAnewAfterItsLastNodeIsDropped(t *testing.T) {
	f, heard := founded(t, "a")
	events, err := fsm.DropNode(f, "a")
	if err != nil {
		t.Fatal(err)
	}
	f = fold(f, events)
	f = fold(f, fsm.Decide(f, heard, now.Add(time.Minute)).Events)
	events, err = fsm.Register(f, heard, now, registration("a"))
	wantRefusal(t, events, err, fsm.NotNow, "was dropped")

	events, _ = fsm.Register(f, heard, now, registration("b"))
	f = fold(f, events)
	heard.Keepers["key-b"] = fsm.Observation{At: now}
	f = fold(f, fsm.Decide(f, heard, now).Events)
	if a, _ := f.Assignment("key-b"); a.State != fsm.Single || a.Epoch != 2 || a.Cluster.SystemID != 0 {
		t.Errorf("the next node is assigned %+v", a)
	}
}

func TestPositionsAreSpelledAsPostgreSQLDoes(t *testing.T) {
	if lsn, err := fsm.ParseLSN("16/b374D848"); err != nil || lsn != 0x16B374D848 || lsn.String() != "16/B374D848" {
		t.Errorf("got %v, %v", lsn, err)
	}
	for _, text := range []string{"", "16", "16/", "/1", "1/2/3", "100000000/0", "-1/0"} {
		if lsn, err := fsm.ParseLSN(text); err == nil {
			t.Errorf("%q is read as %s", text, lsn)
		}
	}
}
