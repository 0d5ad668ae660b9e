package client

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/internal/pause"
	"github.com/pgbaton/pgbaton/internal/wire"
)

// callTimeout bounds a command or a query on a monitor that is alive but stuck.
const callTimeout = 30 * time.Second

var errStop = errors.New("the caller has seen enough")

type call func(context.Context, *grpc.ClientConn) error

// command runs a call on the leader. It tries again only when the answer was "not here, and nothing was done".
func (c *Client) command(ctx context.Context, run call) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+c.config.Patience)
	defer cancel()
	for {
		leader, _, err := c.findLeader(ctx)
		if err != nil {
			return err
		}
		switch err = leader.use(ctx, false, run); {
		case wire.IsNotLeader(err):
			pause.For(ctx, askAgain)
		case lost(err):
			return ErrUnknown
		default:
			return explain(err)
		}
	}
}

// query runs a call that changes nothing, on the leader if there is one and else on any member.
func (c *Client) query(ctx context.Context, run call) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+c.config.Patience)
	defer cancel()
	for {
		member, err := c.findAny(ctx)
		if err != nil {
			return err
		}
		if err = member.use(ctx, false, run); errors.Is(err, errStop) {
			return nil
		} else if !lost(err) {
			return explain(err)
		}
		pause.For(ctx, askAgain)
	}
}

// follow is query for a stream with no end. Once a monitor has been reached it
// outlasts the loss of them all, until ctx ends or run returns errStop.
func (c *Client) follow(ctx context.Context, run call) error {
	for reached := false; ; pause.For(ctx, askAgain) {
		member, err := c.findAny(ctx)
		switch {
		case err != nil && !reached:
			return err
		case err == nil:
			reached = true
			err = member.use(ctx, true, run)
		}
		switch {
		case errors.Is(err, errStop):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !lost(err) && !errors.Is(err, ErrUnreachable):
			return explain(err)
		}
	}
}
