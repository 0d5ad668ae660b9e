package client

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"

	pb "github.com/pgbaton/pgbaton/proto"
)

// A conversation is the shape that a keeper's and a router's streams share: a
// hello, then the newest report one way and the monitor's word the other.
type conversation[Request, Response any] struct {
	open    func(context.Context, *grpc.ClientConn) (grpc.BidiStreamingClient[Request, Response], error)
	hello   func() *Request
	reports *latest[Request]
	group   func(*Response) *pb.Group
	// receive is also told the ID of the monitor's group.
	receive func(group string, response *Response)
}

func (c conversation[Request, Response]) converse(ctx context.Context, conn *grpc.ClientConn, hear func(*pb.Group) error) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.open(ctx, conn)
	if err != nil {
		return err
	}
	if err := stream.Send(c.hello()); err != nil && !errors.Is(err, io.EOF) { // Recv has the real error.
		return err
	}
	report := sync.OnceFunc(func() { sending.Go(func() { c.reports.relay(ctx, stream.Send) }) })
	for from := ""; ; report() { // Report only to a monitor that has been accepted.
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if group := c.group(response); group != nil {
			if err := hear(group); err != nil {
				return err
			}
			from = group.GetId()
		}
		c.receive(from, response)
	}
}
