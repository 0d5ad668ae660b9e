package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
)

var (
	// ErrUnreachable means that no monitor, or no leader, could be found. Nothing was done.
	ErrUnreachable = errors.New("cannot reach a monitor")
	// ErrUnknown means that a command was sent, and may or may not take effect.
	ErrUnknown = errors.New("the monitor was lost before it answered, so the command may or may not take effect\n  see what happened:  ctl show events")
)

// leaderlessError is ErrUnreachable for a group whose members answer.
type leaderlessError string

func (e leaderlessError) Error() string { return string(e) }
func (e leaderlessError) Unwrap() error { return ErrUnreachable }

// Refused reports whether an error is a monitor's refusal on the given grounds.
// Every refusal is a *fsm.Refusal, and changed nothing.
func Refused(err error, grounds fsm.Grounds) bool {
	refusal, is := errors.AsType[*fsm.Refusal](err)
	return is && refusal.Grounds == grounds
}

// lost reports whether a call ended with its connection or its leader, and not with an answer.
func lost(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.Canceled || code == codes.DeadlineExceeded
}

// explain turns a monitor's answer into an error for a person.
func explain(err error) error {
	answer, isAnswer := status.FromError(err)
	if err == nil || !isAnswer {
		return err
	}
	if refusal := wire.ToRefusal(err); refusal != nil {
		return refusal
	}
	switch answer.Code() {
	case codes.ResourceExhausted:
		return &fsm.Refusal{Grounds: fsm.NotNow, Message: answer.Message()}
	case codes.Unimplemented:
		return &fsm.Refusal{Grounds: fsm.NotNow, Message: "the monitor's version does not support this: " + answer.Message() + "\n  upgrade the monitors"}
	}
	return fmt.Errorf("the monitor failed: %s", answer.Message())
}

// cause keeps the part of gRPC's account of a failed connection that a person needs.
func cause(err error) string {
	text := status.Convert(err).Message()
	switch {
	case status.Code(err) == codes.DeadlineExceeded, errors.Is(err, context.DeadlineExceeded):
		return "no answer"
	case status.Code(err) == codes.Unimplemented, strings.Contains(text, "server preface"):
		return "what answers there is not a monitor of this version"
	case strings.Contains(text, "while dialing"):
		return strings.TrimSuffix(text[strings.LastIndex(text, ": ")+2:], `"`)
	}
	return text
}
