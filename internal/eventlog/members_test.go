package eventlog

import (
	"errors"
	"slices"
	"testing"
)

// admit starts a monitor and adds it without a vote.
func (m *member) admit(t *testing.T, config Config) *member {
	t.Helper()
	config.Joining = true
	joiner := open(t, config)
	must(t, m.Admit(t.Context(), joiner.ID(), joiner.config.Advertise))
	eventually(t, "the first entry", func() bool { return joiner.Applied() > 0 })
	must(t, joiner.Joined(m.Group()))
	return joiner
}

// group returns voters of which the first leads.
func group(t *testing.T, size int) []*member {
	t.Helper()
	members := []*member{openLeader(t, Config{Dir: t.TempDir()})}
	for len(members) < size {
		leader := leaderOf(t, members...)
		joiner := leader.admit(t, Config{Dir: t.TempDir()})
		listed, _ := leader.Member(joiner.ID())
		must(t, leader.Promote(t.Context(), listed))
		members = append(members, joiner)
	}
	i := slices.Index(members, leaderOf(t, members...))
	members[0], members[i] = members[i], members[0]
	return members
}

func TestAMajorityGoesOnAndAMemberThatReturnsCatchesUp(t *testing.T) {
	members := group(t, 5)
	members[0].grow(t, "one", 2)
	members[0].stop()
	members[1].stop()
	leader := leaderOf(t, members[2:]...)
	if got := leader.History("one").Revision(); got != 3 {
		t.Fatalf("the new leader began at revision %d, want 3", got)
	}
	leader.grow(t, "one", 2)
	returned := open(t, members[0].config)
	eventually(t, "the old leader to catch up", func() bool { return returned.History("one").Revision() == 5 })
}

func TestOnlyTheLeaderAppends(t *testing.T) {
	follower := openLeader(t, Config{Dir: t.TempDir()}).admit(t, Config{Dir: t.TempDir()})
	if err := follower.Append(t.Context(), next(t, "one", History{})); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("got %v", err)
	}
}

func TestANonVoterCannotVouchForALeader(t *testing.T) {
	members := group(t, 2)
	leader := members[0]
	leader.admit(t, Config{Dir: t.TempDir()})
	members[1].stop()
	if err := leader.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("a leader without a majority was verified: %v", err)
	}
}

func TestAnAppendWithoutAMajorityIsNeverCalledDone(t *testing.T) {
	members := group(t, 2)
	members[1].stop()
	err := members[0].Append(t.Context(), next(t, "one", History{}))
	if !errors.Is(err, ErrUnknown) && !errors.Is(err, ErrNotLeader) || members[0].Revision() != 0 {
		t.Fatalf("got %v, at revision %d", err, members[0].Revision())
	}
}

func TestADropThatWouldEndTheMajorityIsRefused(t *testing.T) {
	members := group(t, 3)
	leader, live, dead := members[0], members[1], members[2]
	dead.stop()
	listed, _ := leader.Member(dead.ID())
	eventually(t, "the leader to miss a member", func() bool { return !leader.Answering(listed) })
	if leaderOf(t, leader, live) == live {
		leader, live = live, leader
	}
	wantError(t, leader.Drop(t.Context(), live.config.Advertise), "no majority", listed.Address)
	wantError(t, leader.Drop(t.Context(), "nowhere:1"), "no monitor has")
	must(t, leader.Drop(t.Context(), listed.Address))
	must(t, leader.Drop(t.Context(), live.config.Advertise))
	wantError(t, leader.Drop(t.Context(), leader.config.Advertise), "only voting monitor")
}

func TestAMemberThatLostItsDirectoryDoesNotFoundARivalGroup(t *testing.T) {
	members := group(t, 3)
	members[0].stop()
	rival, err := tryOpen(t, Config{Dir: t.TempDir(), Advertise: members[0].config.Advertise})
	if err == nil { // The leader may call before it has opened.
		eventually(t, "the rival to stop", func() bool { err = rival.Err(); return err != nil })
	}
	wantError(t, err, "a running group", "--join")
}
