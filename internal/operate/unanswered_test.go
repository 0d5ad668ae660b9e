package operate_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
	pb "github.com/pgbaton/pgbaton/proto"
)

// mute is a leader that is lost between taking a switchover and answering it.
type mute struct {
	pb.UnimplementedGroupServiceServer
	pb.UnimplementedOperatorServiceServer
	log      []*pb.Event
	commands atomic.Int32
}

func (*mute) GetGroup(context.Context, *pb.GetGroupRequest) (*pb.GetGroupResponse, error) {
	return &pb.GetGroupResponse{Group: &pb.Group{Id: "group", Leading: true}}, nil
}

func (*mute) GetStatus(context.Context, *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	return &pb.GetStatusResponse{Formations: []*pb.Status{{Revision: 10}}}, nil
}

func (m *mute) Switchover(context.Context, *pb.SwitchoverRequest) (*pb.SwitchoverResponse, error) {
	m.commands.Add(1)
	return nil, status.Error(codes.Unavailable, "leadership lost")
}

func (m *mute) ListEvents(request *pb.ListEventsRequest, stream pb.OperatorService_ListEventsServer) error {
	var response pb.ListEventsResponse
	for _, event := range m.log {
		if event.GetRevision() > request.GetAfter() {
			response.Events = append(response.Events, event)
		}
	}
	return stream.Send(&response)
}

func (m *mute) serve(t *testing.T) operate.Formation {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterGroupServiceServer(server, m)
	pb.RegisterOperatorServiceServer(server, m)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(serving.Wait)
	t.Cleanup(server.Stop)
	monitors, err := client.New(client.Config{Monitors: []string{listener.Addr().String()}, Insecure: true, Patience: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	return operate.Formation{Monitors: monitors, Name: "default", Timeout: time.Minute, Progress: func(string) {}}
}

func switchoverAt(revision uint64) []*pb.Event {
	return []*pb.Event{
		{Revision: revision, Type: "SwitchoverRequested", Actor: "operator", Details: `{"from":"a","to":"b"}`},
		{Revision: revision + 1, Type: "PrimaryWritable", Details: `{"node":"b","epoch":2}`},
	}
}

func TestUnansweredSwitchoverIsFollowedIfItWasLogged(t *testing.T) {
	m := &mute{log: switchoverAt(11)}
	change, err := m.serve(t).Switchover(t.Context(), "b")
	if err != nil || change.From != "a" || change.Primary != "b" || m.commands.Load() != 1 {
		t.Errorf("got %+v and %v, after %d commands", change, err, m.commands.Load())
	}
}

func TestUnansweredSwitchoverIsNotMistakenForAnEarlierOne(t *testing.T) {
	m := &mute{log: switchoverAt(5)}
	if _, err := m.serve(t).Switchover(t.Context(), "b"); !errors.Is(err, client.ErrUnknown) || m.commands.Load() != 1 {
		t.Errorf("got %v, after %d commands", err, m.commands.Load())
	}
}
