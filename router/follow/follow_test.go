package follow_test

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	pb "github.com/pgbaton/pgbaton/proto"
	"github.com/pgbaton/pgbaton/router"
	"github.com/pgbaton/pgbaton/router/follow"
)

// scripted is a monitor that answers each report with its whole script, stale topologies and all.
type scripted struct {
	pb.UnimplementedRouterServiceServer
	script  atomic.Pointer[[]*pb.Topology]
	last    atomic.Pointer[pb.RouterReport]
	reports atomic.Int32
}

func (s *scripted) Follow(stream pb.RouterService_FollowServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		s.last.Store(request.GetReport())
		s.reports.Add(1)
		for _, topology := range *s.script.Load() {
			if err := stream.Send(&pb.FollowResponse{Group: &pb.Group{Id: "group"}, Topology: topology}); err != nil {
				return err
			}
		}
	}
}

// say waits until the router has had time to act on a script, and returns its report.
func (s *scripted) say(t *testing.T, script ...*pb.Topology) *pb.RouterReport {
	t.Helper()
	s.script.Store(&script)
	enough := s.reports.Load() + 4
	if !pgtest.Eventually(func() bool { return s.reports.Load() >= enough }) {
		t.Fatal("the router does not report")
	}
	return s.last.Load()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

// startRouter returns a router's URL, and the monitor that it follows.
func startRouter(t *testing.T) (url string, monitor *scripted, stopMonitor func()) {
	monitor, server, port, clients := new(scripted), grpc.NewServer(), listen(t), listen(t)
	monitor.script.Store(&[]*pb.Topology{nil})
	pb.RegisterRouterServiceServer(server, monitor)
	r := router.New(router.Config{})
	var tasks sync.WaitGroup
	for _, task := range []func(context.Context) error{
		func(context.Context) error { return server.Serve(port) },
		func(ctx context.Context) error { return r.Serve(ctx, clients) },
		func(ctx context.Context) error {
			return follow.Run(ctx, r, follow.Config{Monitors: []string{port.Addr().String()}, Insecure: true})
		},
	} {
		tasks.Go(func() {
			if err := task(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() { server.Stop(); tasks.Wait() })
	return "postgres://postgres@" + clients.Addr().String() + "/postgres?sslmode=disable", monitor, server.Stop
}

func TestARouterFollowsDrainsAndOutlivesItsMonitor(t *testing.T) {
	postgres, err := pgtest.New()
	must(t, err)
	defer postgres.Close()
	address := netip.MustParseAddrPort(postgres.Addr())
	primary := &pb.Peer{Name: "a", Address: &pb.Address{Host: address.Addr().String(), Port: uint32(address.Port())}}
	url, monitor, stopMonitor := startRouter(t)

	monitor.say(t,
		&pb.Topology{FormationId: "ours", Revision: 10, Epoch: 2, Primary: primary},
		&pb.Topology{FormationId: "ours", Revision: 9, Epoch: 2},
		&pb.Topology{FormationId: "ours", Revision: 11, Epoch: 1},
		&pb.Topology{FormationId: "theirs", Revision: 99, Epoch: 9})
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	transaction, err := conn.Begin(t.Context())
	must(t, err)

	report := monitor.say(t, &pb.Topology{FormationId: "ours", Revision: 12, Epoch: 2, Primary: primary, Drain: 12, DrainFor: durationpb.New(time.Hour)})
	if report.GetDrained() != 0 || report.GetCounters().GetSessions() != 1 {
		t.Fatalf("with a transaction open the router reports %v", report)
	}
	must(t, transaction.Commit(t.Context()))
	if !pgtest.Eventually(func() bool { return monitor.last.Load().GetDrained() == 12 }) {
		t.Fatalf("with no transaction open the router reports %v", monitor.last.Load())
	}

	monitor.say(t, &pb.Topology{FormationId: "ours", Revision: 13, Epoch: 2, Primary: primary})
	must(t, conn.Ping(t.Context()))

	// The monitor is lost in the middle of the next drain.
	monitor.say(t, &pb.Topology{FormationId: "ours", Revision: 14, Epoch: 2, Primary: primary, Drain: 14, DrainFor: durationpb.New(2 * time.Second)})
	stopMonitor()
	must(t, conn.Ping(t.Context()))
	another, err := pgx.Connect(t.Context(), url)
	must(t, err)
	must(t, another.Ping(t.Context()))
}

func TestAWrongConfigIsRefusedAtOnce(t *testing.T) {
	for want, config := range map[string]follow.Config{
		"--insecure":           {Monitors: []string{"127.0.0.1:7400"}},
		"no monitor":           {Insecure: true},
		"not a formation name": {Monitors: []string{"127.0.0.1:7400"}, Insecure: true, Formation: "no good"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := follow.Run(ctx, router.New(router.Config{}), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
