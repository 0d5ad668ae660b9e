package wire

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pgbaton/pgbaton/fsm"
	pb "github.com/pgbaton/pgbaton/proto"
)

var refusalCodes = map[fsm.Grounds]codes.Code{
	fsm.Invalid:  codes.InvalidArgument,
	fsm.Unknown:  codes.NotFound,
	fsm.NotNow:   codes.FailedPrecondition,
	fsm.TryAgain: codes.Aborted,
}

// FromRefusal makes a gRPC error of a refusal.
func FromRefusal(r *fsm.Refusal) error { return status.Error(refusalCodes[r.Grounds], r.Message) }

// ToRefusal returns nil unless a gRPC error is a refusal.
func ToRefusal(err error) *fsm.Refusal {
	for grounds, code := range refusalCodes {
		if status.Code(err) == code {
			return &fsm.Refusal{Grounds: grounds, Message: status.Convert(err).Message()}
		}
	}
	return nil
}

// NotLeader is the gRPC error of a call that did nothing, and belongs at the leader.
func NotLeader() error {
	plain := status.New(codes.Unavailable, "this monitor is not the leader")
	detailed, err := plain.WithDetails(&pb.NotLeader{})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// IsNotLeader recognises the error of NotLeader.
func IsNotLeader(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		_, is := detail.(*pb.NotLeader)
		return is
	})
}
