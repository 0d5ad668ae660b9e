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
	for ; ctx.Err() == nil; pause(ctx, membershipCheck) {
		if a.seated() {
			a.refusedSince, a.complainAt = time.Time{}, time.Time{}
		} else if err := a.judge(a.apply(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (a *applicant) seated() bool {
	self, listed := a.m.log.Member(a.m.log.ID())
	return a.confirmed && listed && self.Voter && self.Address == a.m.Address() && !a.m.leaderless()
}

// apply returns nil once this member has a vote.
func (a *applicant) apply(ctx context.Context) error {
	m, log := a.m, a.m.log
	if log.Leading() && !log.Alone() || log.Alone() && len(m.config.Join) == 0 {
		return m.changeGroup(ctx, func() error { return log.Admit(ctx, log.ID(), m.Address()) })
	}
	leader, err := client.New(client.Config{Monitors: m.contacts(), Insecure: m.config.Insecure})
	if err != nil {
		return err
	}
	response, err := leader.Join(ctx, &pb.JoinRequest{Id: string(log.ID()), Address: m.Address(), Group: string(log.Group()), Applied: log.Applied()})
	if err != nil {
		return err
	}
	if err := log.Joined(eventlog.GroupID(response.GetGroup())); err != nil || response.GetVoter() {
		return err
	}
	return fmt.Errorf("the leader has not brought this monitor up to date; check that it can reach %s, or give another --advertise address", m.Address())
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

// judge returns an error only if there is no point in asking again.
func (a *applicant) judge(err error) error {
	if _, refused := errors.AsType[*fsm.Refusal](err); !refused {
		a.refusedSince = time.Time{}
	} else if a.refusedSince.IsZero() {
		a.refusedSince = time.Now()
	} else if time.Since(a.refusedSince) >= finalRefusal && a.final(err) {
		return err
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
	return nil
}

// final lets no stranger at a peer's address stop a member of a larger group. Only its own group can drop it.
func (a *applicant) final(refusal error) bool {
	return a.m.log.Group() == "" || a.m.log.Alone() || client.Refused(refusal, fsm.Unknown)
}
