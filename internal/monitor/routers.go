package monitor

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

type routerService struct {
	pb.UnimplementedRouterServiceServer
	m *Monitor
}

// routerStream is one router's stream to this monitor.
type routerStream struct {
	address string
	host    netip.Addr

	// These are under the formation's lock.
	report *pb.RouterReport
	at     time.Time

	// These belong to the handler.
	told fsm.Revision
	// admitBy is set for a host that was new to the formation, and admittedAt once it no longer is.
	admitBy    time.Time
	admittedAt fsm.Revision
}

func (s *routerStream) alive(now time.Time) bool { return now.Sub(s.at) < routerSilence }

func (r routerService) Follow(stream pb.RouterService_FollowServer) error {
	requests := listen(stream.Context(), stream.Recv)
	name, s, err := r.m.greetRouter(stream.Context(), requests.hello().GetHello())
	if err != nil {
		return err
	}
	f, release := r.m.hold(name)
	defer release()
	if err := f.addRouter(s); err != nil {
		return err
	}
	defer f.removeRouter(s)
	requests.then(func(request *pb.FollowRequest) { f.hearRouter(s, request.GetReport()) })
	return r.m.publish(f, requests.ended, nil, func(pulse bool) error {
		response := &pb.FollowResponse{Topology: r.m.nextTopology(f, s)}
		if pulse {
			response.Group = r.m.group()
		} else if response.GetTopology() == nil {
			return nil
		}
		return stream.Send(response)
	})
}

func (m *Monitor) greetRouter(ctx context.Context, hello *pb.RouterHello) (fsm.FormationName, *routerStream, error) {
	if hello == nil {
		return "", nil, errNoHello
	}
	name, err := parseFormation(hello.GetFormation())
	if err != nil {
		return "", nil, err
	}
	s := &routerStream{address: hello.GetAddress(), host: callerHost(ctx), at: time.Now()}
	if host, port, err := net.SplitHostPort(s.address); err == nil && unspecified(host) {
		s.address = net.JoinHostPort(s.host.WithZone("").String(), port)
	}
	if err := checkAddress(s.address); s.address != "" && err != nil {
		return "", nil, refuse(fsm.Invalid, "the router's address: %s", err)
	}
	if len(fsm.Admit(m.history(name).Formation, s.host)) > 0 {
		s.admitBy = s.at.Add(admissionWait)
	}
	return name, s, nil
}

func (f *formation) addRouter(s *routerStream) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.routers) >= maxRouterStreams {
		return refuse(fsm.NotNow, "formation %s has %d routers, which is the most allowed\n  let applications share some", f.name, maxRouterStreams)
	}
	f.routers = append(f.routers, s)
	f.undecided.ring()
	return nil
}

func (f *formation) removeRouter(s *routerStream) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.routers = slices.DeleteFunc(f.routers, func(other *routerStream) bool { return other == s })
	f.undecided.ring()
}

func (f *formation) hearRouter(s *routerStream, report *pb.RouterReport) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if report.GetDrained() != s.report.GetDrained() {
		f.undecided.ring()
	}
	s.report, s.at = report, time.Now()
}

// nextTopology returns nil if the router has nothing to learn from this monitor.
func (m *Monitor) nextTopology(f *formation, s *routerStream) *pb.Topology {
	leading := m.reign.Load() != nil
	logged := m.history(f.name).Formation
	if !leading || logged.Revision == s.told {
		return nil
	}
	topology, current := logged.Topology()
	if !current || time.Now().Before(s.admitBy) && !f.letsIn(&logged, s) {
		return nil
	}
	s.told, s.admitBy = topology.Revision, time.Time{}
	return wire.FromTopology(logged.ID, topology)
}

// letsIn reports whether the primary has the router's host in its pg_hba.conf.
// Until then the router had better hold its clients than have them turned away.
func (f *formation) letsIn(logged *fsm.Formation, s *routerStream) bool {
	if s.admittedAt == 0 && len(fsm.Admit(*logged, s.host)) == 0 {
		s.admittedAt = logged.Revision
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.admittedAt != 0 && !slices.ContainsFunc(logged.Nodes, func(n fsm.Node) bool {
		return n.Assigned.Writable() && f.heard[n.Key].Report.Done < s.admittedAt
	})
}

func (f *formation) listRouters() []*pb.Router {
	f.mu.Lock()
	defer f.mu.Unlock()
	return wire.Each(f.routers, func(s *routerStream) *pb.Router {
		return &pb.Router{Formation: string(f.name), Address: s.address, Healthy: s.alive(time.Now()), Report: s.report}
	})
}
