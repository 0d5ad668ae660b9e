package client

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// RouterReport is what a router says of itself.
type RouterReport struct {
	// Revision is that of the topology in force, and Drained repeats its Drain once that is done.
	Revision, Drained fsm.Revision
	// Sessions and Waiting are counted now, and the others since the router started.
	Sessions, Waiting, Held, Moved, Failed uint64
}

// RouterLink is a router's streams to every monitor.
type RouterLink struct {
	client  *Client
	hello   *pb.RouterHello
	reports latest[pb.FollowRequest]

	receiving sync.Mutex
	topology  latest[pb.Topology]
	// group is the one that topology came from.
	group      string
	complained bool
}

// RouterLink prepares the streams of a router that clients reach at the given address.
func (c *Client) RouterLink(formation fsm.FormationName, address string) *RouterLink {
	return &RouterLink{client: c, hello: &pb.RouterHello{Formation: string(formation), Address: address}}
}

// Run keeps the streams open until ctx ends.
func (r *RouterLink) Run(ctx context.Context) {
	talk := conversation[pb.FollowRequest, pb.FollowResponse]{
		open: func(ctx context.Context, conn *grpc.ClientConn) (pb.RouterService_FollowClient, error) {
			return pb.NewRouterServiceClient(conn).Follow(ctx)
		},
		hello:   func() *pb.FollowRequest { return &pb.FollowRequest{Message: &pb.FollowRequest_Hello{Hello: r.hello}} },
		reports: &r.reports, group: (*pb.FollowResponse).GetGroup, receive: r.receive,
	}
	(&links{client: r.client, converse: talk.converse}).run(ctx)
}

// Report sends a report to every monitor, and never blocks. Call it on every change, and each wire.RouterHeartbeat.
func (r *RouterLink) Report(report RouterReport) {
	r.reports.set(&pb.FollowRequest{Message: &pb.FollowRequest_Report{Report: &pb.RouterReport{
		Revision: uint64(report.Revision), Drained: uint64(report.Drained),
		Counters: &pb.RouterCounters{Sessions: report.Sessions, Waiting: report.Waiting, Held: report.Held, Moved: report.Moved, Failed: report.Failed},
	}}})
}

// Topology returns the newest topology, and a channel that is closed when there
// is a newer. Its revision is zero until the first one arrives. Its epoch never goes back.
func (r *RouterLink) Topology() (fsm.Topology, <-chan struct{}) {
	topology, changed := r.topology.get()
	return wire.ToTopology(topology), changed
}

// receive stays with the first formation that it hears of: another of the same name is another database.
// A new group counts on from what the keepers knew, which may be less than the router was told.
func (r *RouterLink) receive(group string, response *pb.FollowResponse) {
	r.receiving.Lock()
	defer r.receiving.Unlock()
	held, _ := r.topology.get()
	switch next := response.GetTopology(); {
	case next == nil:
	case held != nil && next.GetFormationId() != held.GetFormationId():
		if !r.complained {
			r.client.config.Logger.Error("the monitor has a new formation under this name; restart the router to follow it", "formation", r.hello.GetFormation())
		}
		r.complained = true
	case next.GetEpoch() >= held.GetEpoch() && (next.GetRevision() > held.GetRevision() || group != r.group):
		r.group = group
		r.topology.set(next)
	}
}
