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
	receive func(*Response)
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
	if err := c.listen(stream, hear); err != nil { // Report only to a monitor that has been accepted.
		return err
	}
	sending.Go(func() { c.reports.relay(ctx, stream.Send) })
	for {
		if err := c.listen(stream, hear); err != nil {
			return err
		}
	}
}

func (c conversation[Request, Response]) listen(stream grpc.BidiStreamingClient[Request, Response], hear func(*pb.Group) error) error {
	response, err := stream.Recv()
	if err != nil {
		return err
	}
	if group := c.group(response); group != nil {
		if err := hear(group); err != nil {
			return err
		}
	}
	c.receive(response)
	return nil
}
