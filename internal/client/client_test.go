package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

const patience = 60 * time.Second

// scripted is a monitor that says what a real one would say only when it is stale, frozen or a stranger.
type scripted struct {
	pb.UnimplementedGroupServiceServer
	pb.UnimplementedKeeperServiceServer
	pb.UnimplementedOperatorServiceServer
	address string
	group   *pb.Group
	// A stream gets the group, then whatever is put in orders, and nothing else.
	orders         chan *pb.AttendResponse
	opened, closed atomic.Int32
	// answers has the errors of the next commands.
	answers chan error
}

func serve(t *testing.T, group string) *scripted {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &scripted{address: listener.Addr().String(), orders: make(chan *pb.AttendResponse, 8), answers: make(chan error, 8)}
	s.group = &pb.Group{Id: group, Self: s.address, Leading: true, Members: []*pb.Member{{Id: s.address, Address: s.address, Leader: true}}}
	server := grpc.NewServer()
	pb.RegisterGroupServiceServer(server, s)
	pb.RegisterKeeperServiceServer(server, s)
	pb.RegisterOperatorServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

func (s *scripted) GetGroup(context.Context, *pb.GetGroupRequest) (*pb.GetGroupResponse, error) {
	return &pb.GetGroupResponse{Group: s.group}, nil
}

func (s *scripted) Switchover(context.Context, *pb.SwitchoverRequest) (*pb.SwitchoverResponse, error) {
	return nil, <-s.answers
}

func (s *scripted) Attend(stream pb.KeeperService_AttendServer) error {
	s.opened.Add(1)
	defer s.closed.Add(1)
	for response := (&pb.AttendResponse{Group: s.group}); stream.Send(response) == nil; {
		select {
		case response = <-s.orders:
		case <-stream.Context().Done():
			return nil
		}
	}
	return nil
}

func dial(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	config.Insecure = true
	c, err := client.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func attend(t *testing.T, addresses ...string) *client.KeeperLink {
	link := dial(t, client.Config{Monitors: addresses}).KeeperLink("default", "key", func() []byte { return nil })
	var running sync.WaitGroup
	running.Go(func() { link.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return link
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestStaleOrdersAreIgnored(t *testing.T) {
	t.Parallel()
	s := serve(t, "ours")
	for _, response := range []*pb.AttendResponse{
		{Assignment: &pb.Assignment{Revision: 10, Epoch: 2}},
		{Assignment: &pb.Assignment{Revision: 9, Epoch: 2}, Renewal: &pb.Renewal{Sequence: 1, Revision: 9}},
		{Assignment: &pb.Assignment{Revision: 11, Epoch: 1}, Renewal: &pb.Renewal{Sequence: 1, Revision: 11}},
		{Renewal: &pb.Renewal{Sequence: uint64(time.Hour), Revision: 10}}, // Of a report that was never made.
		{Positions: map[string]*pb.Position{"a": {Timeline: 1}}},
	} {
		s.orders <- response
	}
	link := attend(t, s.address)
	var orders client.Orders
	eventually(t, "the last message", func() bool { orders, _ = link.Orders(); return len(orders.Positions) > 0 })
	if orders.Assignment.Revision != 10 || orders.Renewal != (client.Renewal{}) {
		t.Fatalf("got %+v", orders)
	}
}

func TestAMonitorThatFallsSilentIsDialledAgain(t *testing.T) {
	t.Parallel()
	s := serve(t, "ours")
	attend(t, s.address)
	eventually(t, "a second stream", func() bool { return s.opened.Load() > 1 })
}

func TestAnotherGroupGivesNoOrdersBesideOneThatLeadsOrIsElecting(t *testing.T) {
	t.Parallel()
	for _, leads := range []bool{true, false} {
		ours, rival := serve(t, "ours"), serve(t, "theirs")
		rival.orders <- &pb.AttendResponse{Assignment: &pb.Assignment{Revision: 99}}
		ours.orders <- &pb.AttendResponse{Group: &pb.Group{Id: "ours", Members: []*pb.Member{{Id: "one", Leader: leads}, {Address: rival.address}}}}
		link := attend(t, ours.address)
		eventually(t, "the rival to be hung up on", func() bool { return rival.closed.Load() > 0 })
		if orders, _ := link.Orders(); orders.Assignment.Revision != 0 {
			t.Fatalf("with a leader: %t; got %+v", leads, orders)
		}
	}
}

func TestACommandIsRepeatedOnlyIfItIsKnownToHaveDoneNothing(t *testing.T) {
	t.Parallel()
	s := serve(t, "ours")
	s.answers <- wire.NotLeader()
	s.answers <- status.Error(codes.Unavailable, "lost midway")
	s.answers <- status.Error(codes.Internal, "sent once too often")
	_, err := dial(t, client.Config{Monitors: []string{s.address}, Patience: patience}).Switchover(t.Context(), "default", "")
	if !errors.Is(err, client.ErrUnknown) || len(s.answers) != 1 {
		t.Fatalf("got %v, with %d answers left", err, len(s.answers))
	}
}

func TestAnOlderMonitorIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	_, err := dial(t, client.Config{Monitors: []string{serve(t, "ours").address}, Patience: patience}).Recover(t.Context(), "default")
	if !client.Refused(err, fsm.NotNow) || !strings.Contains(err.Error(), "upgrade the monitors") {
		t.Fatalf("got %v", err)
	}
}

func TestEachUnreachableMonitorIsNamedWithItsCause(t *testing.T) {
	t.Parallel()
	silent, errSilent := net.Listen("tcp", "127.0.0.1:0")
	closed, errClosed := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(errSilent, errClosed); err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	closed.Close()
	_, err := dial(t, client.Config{Monitors: []string{silent.Addr().String(), closed.Addr().String()}}).Status(t.Context(), "", client.At{})
	want := "cannot reach a monitor at " + silent.Addr().String() + " (no answer), " + closed.Addr().String() + " (connection refused)\n"
	if !errors.Is(err, client.ErrUnreachable) || !strings.HasPrefix(err.Error(), want) {
		t.Fatalf("got %v, want %s", err, want)
	}
}
