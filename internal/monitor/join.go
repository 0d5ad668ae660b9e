package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/pause"
	pb "github.com/pgbaton/pgbaton/proto"
)

const (
	// membershipCheck is how often a monitor looks at its place in the group, and asks for it while it has none.
	membershipCheck = 100 * time.Millisecond
	// finalRefusal is how long the leader must keep refusing. A new one has not heard all its members yet.
	finalRefusal = time.Second
	// The first complaint about a missing leader or vote comes after joinPatience, and more each complaintInterval.
	joinPatience      = 3 * time.Second
	complaintInterval = 30 * time.Second
)

// An applicant gets this monitor into its group, at its present address, and notices when it is out.
type applicant struct {
	m *Monitor
	// confirmed is set once a leader has said that this member has a vote.
	confirmed                bool
	refusedSince, complainAt time.Time
}

// stayMember returns when ctx ends, or with the reason that this monitor has no place in its group.
func (m *Monitor) stayMember(ctx context.Context) error {
	a := applicant{m: m}
	for ; ctx.Err() == nil; pause.For(ctx, membershipCheck) {
		if a.seated() {
			a.refusedSince, a.complainAt = time.Time{}, time.Time{}
		} else if err := a.apply(ctx); ctx.Err() == nil && a.hopeless(err) {
			return err
		}
	}
	return nil
}

func (a *applicant) seated() bool {
	self, listed := a.m.log.Member(a.m.log.ID())
	return a.confirmed && listed && self.Voter && self.Address == a.m.Address() && !a.m.leaderless()
}

// apply returns nil once this member has a vote, at its present address.
func (a *applicant) apply(ctx context.Context) error {
	m, log := a.m, a.m.log
	if !log.Leading() && !log.Alone() {
		return m.join(ctx)
	}
	if err := m.changeGroup(ctx, func() error { return log.Admit(ctx, log.ID(), m.Address()) }); err != nil || !log.Alone() || len(m.config.Join) == 0 {
		return err
	}
	// A monitor that is alone needs nobody, but it must not pass for a member of the group that --join names.
	if err := m.join(ctx); client.Refused(err, fsm.NotNow) {
		return err
	}
	return nil
}

func (m *Monitor) join(ctx context.Context) error {
	leader, err := client.New(client.Config{Monitors: m.contacts(), Insecure: m.config.Insecure})
	if err != nil {
		return err
	}
	response, err := leader.Join(ctx, &pb.JoinRequest{Id: string(m.log.ID()), Address: m.Address(), Group: string(m.log.Group()), Applied: m.log.Applied()})
	if err != nil {
		return err
	}
	if m.log.Applied() == 0 {
		return fmt.Errorf("the leader has sent this monitor nothing; check that it can reach %s, or give another --advertise address", m.Address())
	}
	if err := m.log.Joined(eventlog.GroupID(response.GetGroup())); err != nil || response.GetVoter() {
		return err
	}
	return errors.New("this monitor has no vote until it has caught up")
}

// contacts lists where a leader may be found.
func (m *Monitor) contacts() []string {
	contacts := slices.Clone(m.config.Join)
	for _, member := range m.log.Members() {
		if !member.Self && !slices.Contains(contacts, member.Address) {
			contacts = append(contacts, member.Address)
		}
	}
	return contacts
}

// hopeless notes the result of an application, and reports whether there is no point in another.
func (a *applicant) hopeless(err error) bool {
	if _, refused := errors.AsType[*fsm.Refusal](err); !refused {
		a.refusedSince = time.Time{}
	} else if a.refusedSince.IsZero() {
		a.refusedSince = time.Now()
	} else if time.Since(a.refusedSince) >= finalRefusal && a.final(err) {
		return true
	}
	switch now := time.Now(); {
	case err == nil:
		a.confirmed = true
	case a.complainAt.IsZero():
		a.complainAt = now.Add(joinPatience)
	case now.After(a.complainAt):
		a.complainAt = now.Add(complaintInterval)
		a.m.config.Logger.Warn("this monitor is waiting for its group", "cause", err)
	}
	return false
}

// final lets no stranger at a peer's address stop a member of a larger group. Only its own group can drop it.
func (a *applicant) final(refusal error) bool {
	return a.m.log.Group() == "" || a.m.log.Alone() || client.Refused(refusal, fsm.Unknown)
}
