package client

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// Register lets a node in, or recognises it. It is safe to repeat, and should be
// after ErrUnreachable, ErrUnknown, or a refusal on the grounds fsm.TryAgain.
func (c *Client) Register(ctx context.Context, r fsm.Registration) error {
	return c.command(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewKeeperServiceClient(conn).Register(ctx, wire.FromRegistration(r))
		return err
	})
}

// Orders is the newest that a keeper has heard from any monitor. Treat it as immutable.
type Orders struct {
	// Assignment has revision zero until the first one arrives. It never goes back.
	Assignment fsm.Assignment
	// Copy is JSON, to be stored together with Assignment and handed back.
	Copy []byte
	// Renewal is zero until the first one arrives. Its revision is never ahead of Assignment's.
	Renewal Renewal
	// Positions has each node's last known position.
	Positions map[fsm.NodeName]fsm.Position
}

// Renewal says that at a moment on this process's clock, no monitor had given out anything later than a revision.
type Renewal struct {
	Revision fsm.Revision
	// At is when Report was called for the report that the leader answered. A lease runs from it.
	At time.Time
}

// KeeperLink is a keeper's streams to every monitor.
type KeeperLink struct {
	client    *Client
	formation fsm.FormationName
	key       fsm.NodeKey
	stored    func() []byte
	// A report's sequence number is its time since start, so an echo needs no table.
	start   time.Time
	reports latest[pb.AttendRequest]

	receiving sync.Mutex
	orders    latest[Orders]
}

// KeeperLink prepares the streams of the keeper with the given key. Each time
// that one opens it calls stored, from its own goroutine, for the Copy that the keeper has on disk.
func (c *Client) KeeperLink(formation fsm.FormationName, key fsm.NodeKey, stored func() []byte) *KeeperLink {
	k := &KeeperLink{client: c, formation: formation, key: key, stored: stored, start: time.Now()}
	k.orders.set(&Orders{})
	return k
}

// Run keeps the streams open until ctx ends. Start it, and report, without
// waiting for Register: a monitor that has lost its log learns from the streams.
func (k *KeeperLink) Run(ctx context.Context) {
	talk := conversation[pb.AttendRequest, pb.AttendResponse]{
		open: func(ctx context.Context, conn *grpc.ClientConn) (pb.KeeperService_AttendClient, error) {
			return pb.NewKeeperServiceClient(conn).Attend(ctx)
		},
		hello: k.hello, reports: &k.reports, group: (*pb.AttendResponse).GetGroup, receive: k.receive,
	}
	(&links{client: k.client, converse: talk.converse}).run(ctx)
}

// Report sends a report to every monitor, and never blocks. Call it on every change, and each fsm.Heartbeat.
func (k *KeeperLink) Report(r fsm.Report) {
	sequence := uint64(max(time.Since(k.start), 1))
	k.reports.set(&pb.AttendRequest{Message: &pb.AttendRequest_Report{Report: wire.FromReport(sequence, r)}})
}

// Orders returns the newest orders, and a channel that is closed when any part of them changes.
func (k *KeeperLink) Orders() (Orders, <-chan struct{}) {
	orders, changed := k.orders.get()
	return *orders, changed
}

func (k *KeeperLink) hello() *pb.AttendRequest {
	hello := &pb.KeeperHello{Formation: string(k.formation), Key: string(k.key), Copy: k.newestCopy()}
	return &pb.AttendRequest{Message: &pb.AttendRequest_Hello{Hello: hello}}
}

// newestCopy counts orders that have arrived and are not stored yet, because the keeper may still act on them.
func (k *KeeperLink) newestCopy() []byte {
	orders, _ := k.Orders()
	stored, a := k.stored(), orders.Assignment
	f, err := wire.ToCopy(k.formation, stored)
	if err == nil && (f == nil || f.ID == a.FormationID && f.Revision < a.Revision && f.Reign.Epoch <= a.Epoch) {
		return orders.Copy
	}
	return stored
}

func (k *KeeperLink) receive(_ string, response *pb.AttendResponse) {
	k.receiving.Lock()
	defer k.receiving.Unlock()
	orders, _ := k.Orders()
	assigned := orders.assign(response)
	renewed := orders.renew(response.GetRenewal(), k.start)
	if located := orders.locate(response.GetPositions()); assigned || renewed || located {
		k.orders.set(&orders)
	}
}

func (o *Orders) assign(response *pb.AttendResponse) bool {
	a := response.GetAssignment()
	if fsm.Revision(a.GetRevision()) <= o.Assignment.Revision || fsm.Epoch(a.GetEpoch()) < o.Assignment.Epoch {
		return false
	}
	o.Assignment, o.Copy = wire.ToAssignment(a), response.GetCopy()
	return true
}

func (o *Orders) renew(renewal *pb.Renewal, start time.Time) bool {
	at := start.Add(time.Duration(renewal.GetSequence()))
	if renewal == nil || fsm.Revision(renewal.GetRevision()) != o.Assignment.Revision || at.After(time.Now()) {
		return false
	}
	if at.After(o.Renewal.At) { // What held for an earlier revision holds for this one.
		o.Renewal.At = at
	}
	o.Renewal.Revision = o.Assignment.Revision
	return true
}

func (o *Orders) locate(positions map[string]*pb.Position) bool {
	if len(positions) == 0 {
		return false
	}
	o.Positions = make(map[fsm.NodeName]fsm.Position, len(positions))
	for name, position := range positions {
		o.Positions[fsm.NodeName(name)] = wire.ToPosition(position)
	}
	return true
}
