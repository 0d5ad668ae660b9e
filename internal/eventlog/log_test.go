package eventlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

func asJSON(t *testing.T, m *member) string {
	t.Helper()
	data, err := json.Marshal(m.Histories())
	must(t, err)
	return string(data)
}

func revisions(records []fsm.Record) (list []fsm.Revision) {
	for _, r := range records {
		list = append(list, r.Revision)
	}
	return list
}

func TestRevisionsAreGlobalAndSurviveARestartOnANewAddress(t *testing.T) {
	dir := t.TempDir()
	m := openLeader(t, Config{Dir: dir})
	m.grow(t, "one", 1)
	m.grow(t, "two", 2)
	m.grow(t, "one", 1)
	if got := revisions(m.History("one").After(0)); !slices.Equal(got, []fsm.Revision{1, 2, 6}) {
		t.Fatalf("formation one has revisions %v, want 1, 2 and 6", got)
	}
	before, group := asJSON(t, m), m.Group()
	m.stop()
	m = openLeader(t, Config{Dir: dir})
	if after := asJSON(t, m); after != before || m.Group() != group {
		t.Fatalf("before the restart: %s %s\nafter: %s %s", group, before, m.Group(), after)
	}
}

func TestAnAppendIsVoidOnlyIfItsOwnFormationMoved(t *testing.T) {
	m := openLeader(t, Config{Dir: t.TempDir()})
	m.grow(t, "one", 1)
	p := next(t, "one", m.History("one"))
	m.grow(t, "two", 1)
	must(t, m.Append(t.Context(), p))
	before := asJSON(t, m)
	if err := m.Append(t.Context(), p); !errors.Is(err, ErrVoid) || asJSON(t, m) != before {
		t.Fatalf("a stale append gave %v, and the state %s", err, asJSON(t, m))
	}
}

func TestTheRevisionJumpsPastARecoveredOne(t *testing.T) {
	m := openLeader(t, Config{Dir: t.TempDir()})
	p := next(t, "one", History{})
	p.After = 500
	must(t, m.Append(t.Context(), p))
	m.grow(t, "two", 1)
	if got := revisions(slices.Concat(m.History("one").After(0), m.History("two").After(0))); !slices.Equal(got, []fsm.Revision{501, 502, 503, 504}) {
		t.Fatalf("got revisions %v", got)
	}
}

func TestHistoryOutlivesCompactionForAsLongAsItIsRetained(t *testing.T) {
	config := Config{Dir: t.TempDir(), retained: 30, snapshotEntries: 4}
	m := openLeader(t, config)
	m.grow(t, "one", 51) // Revision 2+n admits the nth host.
	eventually(t, "compaction", func() bool { first, _ := m.store.FirstIndex(); return first > 40 })
	m.stop()
	h := openLeader(t, config).History("one")
	if got := revisions(h.After(0)); len(got) != 30 || got[0] != 23 || len(h.Formation.Admitted) != 50 {
		t.Fatalf("retained %v, with %d hosts", got, len(h.Formation.Admitted))
	}
	byRevision, err := h.AtRevision(25)
	must(t, err)
	byTime, err := h.AtTime(epoch.Add(23*time.Second + time.Millisecond))
	must(t, err)
	if len(byRevision.Admitted) != 23 || byTime.Revision != 25 {
		t.Fatalf("revision 25 has %d hosts, and its time has revision %d", len(byRevision.Admitted), byTime.Revision)
	}
	_, err = h.AtRevision(22)
	wantError(t, err, "no history that old", "revision 23")
}

func TestManyFormationsShareTheRetention(t *testing.T) {
	s := emptyState()
	for range 200 {
		must(t, s.apply(next(t, "busy", s.Formations["busy"]).entry(), maxFormationEvents))
	}
	for range 1998 {
		s.Formations[fsm.FormationName(newID())] = History{}
	}
	must(t, s.apply(next(t, "last", History{}).entry(), maxFormationEvents))
	if busy := s.Formations["busy"]; len(busy.Records) != 100 || len(busy.Formation.Admitted) != 199 {
		t.Fatalf("one of 2000 formations keeps %d events and %d hosts, want 100 and 199", len(busy.Records), len(busy.Formation.Admitted))
	}
}

func markRestored(h History) Proposal {
	return Proposal{Formation: h.Formation.Name, DecidedOn: h.Revision(), Time: epoch, Events: []fsm.Event{fsm.Restored()}}
}

func TestARestoreFoundsANewGroupWithTheSameHistory(t *testing.T) {
	old := openLeader(t, Config{Dir: t.TempDir()})
	old.grow(t, "one", 3)
	var backup bytes.Buffer
	must(t, old.Backup(&backup))

	dir := t.TempDir()
	_, err := Restore(dir, bytes.NewReader(backup.Bytes()[:backup.Len()-3]), markRestored)
	wantError(t, err, "not a whole backup")
	_, err = Restore(old.config.Dir, bytes.NewReader(backup.Bytes()), markRestored)
	wantError(t, err, "already holds")
	_, err = Restore(dir, &backup, markRestored)
	must(t, err)

	m := openLeader(t, Config{Dir: dir})
	if h := m.History("one"); len(h.Records) != 5 || h.Formation.Recovery == nil || m.Group() == old.Group() {
		t.Fatalf("group %s, once %s, holds %s", m.Group(), old.Group(), asJSON(t, m))
	}
	m.grow(t, "two", 1)
	joiner := m.admit(t, Config{Dir: t.TempDir()})
	eventually(t, "a new member to get the restored state", func() bool { return asJSON(t, joiner) == asJSON(t, m) })
}
