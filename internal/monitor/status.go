package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

const leaderlessAdvice = "the monitors have no leader, so nothing is decided and what is shown may be out of date; see which are down: ctl show monitors"

func (m *Monitor) leaderless() bool {
	return !slices.ContainsFunc(m.log.Members(), func(member eventlog.Member) bool { return member.Leader })
}

// pick returns one formation, which must exist, or all of them for an empty name.
func (m *Monitor) pick(text string) (map[fsm.FormationName]eventlog.History, error) {
	if text == "" {
		histories := m.log.Histories()
		if len(histories) == 0 && m.leaderless() { // After a restart, only a leader can say how much of the log counts.
			return nil, refuse(fsm.NotNow, leaderlessAdvice)
		}
		return histories, nil
	}
	name, err := parseFormation(text)
	if err != nil {
		return nil, err
	}
	history, err := m.known(name)
	return map[fsm.FormationName]eventlog.History{name: history}, err
}

func (o operatorService) GetStatus(_ context.Context, request *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	histories, err := o.m.pick(request.GetFormation())
	if err != nil {
		return nil, err
	}
	if last := o.m.log.Revision(); fsm.Revision(request.GetRevision()) > last {
		return nil, refuse(fsm.NotNow, "there is no revision %d yet: the last is %d\n  list them: ctl show events", request.GetRevision(), last)
	}
	response := &pb.GetStatusResponse{}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		status, tooEarly := o.m.statusAt(name, histories[name], request)
		if err = cmp.Or(err, tooEarly); tooEarly == nil {
			response.Formations = append(response.Formations, wire.FromStatus(status))
		}
	}
	if len(response.GetFormations()) == 0 {
		return response, err
	}
	return response, nil
}

func (m *Monitor) statusAt(name fsm.FormationName, history eventlog.History, request *pb.GetStatusRequest) (status fsm.Status, err error) {
	var past fsm.Formation
	switch at := request.GetAt().(type) {
	case *pb.GetStatusRequest_Revision:
		past, err = history.AtRevision(fsm.Revision(at.Revision))
	case *pb.GetStatusRequest_Time:
		past, err = history.AtTime(at.Time.AsTime())
	default:
		f, release := m.hold(name)
		defer release()
		return m.status(f), nil
	}
	return past.LoggedStatus(), err
}

func (m *Monitor) status(f *formation) fsm.Status {
	at := m.observe(f)
	status := at.formation.Status(at.heard, at.now)
	if m.leaderless() {
		status.Diagnosis = append([]string{leaderlessAdvice}, status.Diagnosis...)
	}
	// A member that does not lead may be behind, and nobody must take its word that all is well.
	status.Settled = status.Settled && m.reign.Load() != nil
	return status
}

func (o operatorService) WatchStatus(request *pb.WatchStatusRequest, stream pb.OperatorService_WatchStatusServer) error {
	name, err := parseFormation(request.GetFormation())
	if err != nil {
		return err
	}
	f, release := o.m.hold(name)
	defer release()
	ended := make(chan error, 1)
	defer context.AfterFunc(stream.Context(), func() { ended <- stream.Context().Err() })()
	var sent *pb.Status
	began, again := time.Now(), newBell()
	return o.m.publish(f, ended, again, func(bool) error {
		// A node that failed just before the watch began still has a recent report.
		confirmed := f.allHeardAfter(began, o.m.history(name).Formation)
		current := o.m.status(f)
		if current.Settled && !confirmed {
			current.Settled = false
			time.AfterFunc(clockTick, again.ring)
		}
		status := wire.FromStatus(current)
		if proto.Equal(status, sent) {
			return nil
		}
		sent = status
		return stream.Send(&pb.WatchStatusResponse{Status: status})
	})
}

// allHeardAfter reports whether every node in service has reported since the given time.
func (f *formation) allHeardAfter(since time.Time, logged fsm.Formation) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !slices.ContainsFunc(logged.Nodes, func(n fsm.Node) bool { return n.Assigned != fsm.Maintenance && !f.heard[n.Key].At.After(since) })
}

func (o operatorService) ListRouters(_ context.Context, request *pb.ListRoutersRequest) (*pb.ListRoutersResponse, error) {
	picked, err := o.m.pick(request.GetFormation())
	if err != nil {
		return nil, err
	}
	var routers []*pb.Router
	for _, f := range o.m.allFormations() {
		if _, wanted := picked[f.name]; wanted || request.GetFormation() == "" {
			routers = append(routers, f.listRouters()...)
		}
	}
	slices.SortFunc(routers, func(a, b *pb.Router) int {
		return cmp.Or(cmp.Compare(a.GetFormation(), b.GetFormation()), cmp.Compare(a.GetAddress(), b.GetAddress()))
	})
	return &pb.ListRoutersResponse{Routers: routers}, nil
}
