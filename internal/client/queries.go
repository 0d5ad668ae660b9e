package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// At picks a moment of the past, by revision or by time. The zero value is the present.
type At struct {
	Revision fsm.Revision
	Time     time.Time
}

// Status describes one formation, or all of them if the name is empty. If the
// monitors have no leader, a member answers and says so in each Diagnosis.
func (c *Client) Status(ctx context.Context, formation fsm.FormationName, at At) (statuses []fsm.Status, err error) {
	request := &pb.GetStatusRequest{Formation: string(formation)}
	if at.Revision != 0 {
		request.At = &pb.GetStatusRequest_Revision{Revision: uint64(at.Revision)}
	} else if !at.Time.IsZero() {
		request.At = &pb.GetStatusRequest_Time{Time: timestamppb.New(at.Time)}
	}
	err = c.query(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := pb.NewOperatorServiceClient(conn).GetStatus(ctx, request)
		statuses = wire.Each(response.GetFormations(), wire.ToStatus)
		return err
	})
	return statuses, err
}

// Watch calls visit with a formation's status at once and after each change,
// until visit returns true or ctx ends. A formation that does not exist yet has
// no nodes. Once a monitor has been reached, Watch outlasts the loss of them all.
func (c *Client) Watch(ctx context.Context, formation fsm.FormationName, visit func(fsm.Status) (done bool)) error {
	return c.follow(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := pb.NewOperatorServiceClient(conn).WatchStatus(ctx, &pb.WatchStatusRequest{Formation: string(formation)})
		if err != nil {
			return err
		}
		return receiveAll(stream, func(response *pb.WatchStatusResponse) error {
			return stopIf(visit(wire.ToStatus(response.GetStatus())))
		})
	})
}

// Event is an event of any type, including those that this program does not know.
type Event struct {
	Revision    fsm.Revision      `json:"revision"`
	Time        time.Time         `json:"time"`
	Formation   fsm.FormationName `json:"formation"`
	Type        fsm.EventType     `json:"type"`
	Description string            `json:"description"`
	Actor       string            `json:"actor,omitempty"`
	Details     json.RawMessage   `json:"details,omitempty"`
}

func toEvent(e *pb.Event) Event {
	return Event{
		Revision: fsm.Revision(e.GetRevision()), Time: e.GetTime().AsTime(), Formation: fsm.FormationName(e.GetFormation()),
		Type: fsm.EventType(e.GetType()), Description: e.GetDescription(), Actor: e.GetActor(), Details: json.RawMessage(e.GetDetails()),
	}
}

// EventQuery picks events.
type EventQuery struct {
	// Formation is empty for all of them.
	Formation fsm.FormationName
	After     fsm.Revision
	// Last, unless zero, keeps only that many of the newest events that are already logged.
	Last uint32
	// Follow waits for new events, and outlasts the loss of monitors as Watch does.
	Follow bool
}

// Events calls visit once with each event, in order, until there are no more or visit returns true.
func (c *Client) Events(ctx context.Context, q EventQuery, visit func(Event) (done bool)) error {
	list := func(ctx context.Context, conn *grpc.ClientConn) error {
		request := &pb.ListEventsRequest{Formation: string(q.Formation), After: uint64(q.After), Last: q.Last, Follow: q.Follow}
		stream, err := pb.NewOperatorServiceClient(conn).ListEvents(ctx, request)
		if err != nil {
			return err
		}
		return receiveAll(stream, func(response *pb.ListEventsResponse) error {
			for _, event := range wire.Each(response.GetEvents(), toEvent) {
				if q.After, q.Last = event.Revision, 0; visit(event) {
					return errStop
				}
			}
			return nil
		})
	}
	if q.Follow {
		return c.follow(ctx, list)
	}
	return c.query(ctx, list)
}

// Router is a router that is connected to the monitors.
type Router struct {
	Formation fsm.FormationName
	Address   string
	Healthy   bool
	RouterReport
}

// Routers lists the routers of one formation, or of all if the name is empty.
func (c *Client) Routers(ctx context.Context, formation fsm.FormationName) (routers []Router, err error) {
	err = c.query(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := pb.NewOperatorServiceClient(conn).ListRouters(ctx, &pb.ListRoutersRequest{Formation: string(formation)})
		routers = wire.Each(response.GetRouters(), toRouter)
		return err
	})
	return routers, err
}

func toRouter(r *pb.Router) Router {
	report, counters := r.GetReport(), r.GetReport().GetCounters()
	return Router{fsm.FormationName(r.GetFormation()), r.GetAddress(), r.GetHealthy(), RouterReport{
		Revision: fsm.Revision(report.GetRevision()), Drained: fsm.Revision(report.GetDrained()),
		Sessions: counters.GetSessions(), Waiting: counters.GetWaiting(), Held: counters.GetHeld(), Moved: counters.GetMoved(), Failed: counters.GetFailed(),
	}}
}

func receiveAll[T any](stream grpc.ServerStreamingClient[T], visit func(*T) error) error {
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(response)
		}
		if err != nil {
			return err
		}
	}
}

func stopIf(done bool) error {
	if done {
		return errStop
	}
	return nil
}
