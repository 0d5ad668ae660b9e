package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// Member is a monitor of the group.
type Member struct {
	Address string `json:"address"`
	Leader  bool   `json:"leader"`
	Voter   bool   `json:"voter"`
	// Answering says whether the member answers the leader. It is nil while there is no leader to ask.
	Answering *bool `json:"answering"`
}

// Members lists the group by address, even if it has no leader.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	member, err := c.findAny(ctx)
	member.close()
	return wire.Each(member.group.GetMembers(), func(m *pb.Member) Member {
		return Member{Address: m.GetAddress(), Leader: m.GetLeader(), Voter: m.GetVoter(), Answering: m.Answering}
	}), err
}

// Join asks the leader to admit a monitor, and is safe to repeat.
func (c *Client) Join(ctx context.Context, request *pb.JoinRequest) (response *pb.JoinResponse, err error) {
	err = c.command(ctx, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		response, err = pb.NewGroupServiceClient(conn).Join(ctx, request)
		return err
	})
	return response, err
}

// DropMember removes the monitor with the given address from the group.
func (c *Client) DropMember(ctx context.Context, address string) error {
	return c.command(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewGroupServiceClient(conn).DropMember(ctx, &pb.DropMemberRequest{Address: wire.Text(address)})
		return err
	})
}

// Backup writes what `monitor restore` reads. After an error, what was written is of no use.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	member, err := c.findAny(ctx)
	if err != nil {
		return err
	}
	err = member.use(ctx, false, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := pb.NewGroupServiceClient(conn).Backup(ctx, &pb.BackupRequest{})
		if err != nil {
			return err
		}
		return receiveAll(stream, func(response *pb.BackupResponse) error {
			if _, err := w.Write(response.GetChunk()); err != nil {
				return fmt.Errorf("write the backup: %w", err)
			}
			return nil
		})
	})
	if lost(err) {
		return errors.New("the monitor was lost before the backup was whole\n  run the command again")
	}
	return explain(err)
}
