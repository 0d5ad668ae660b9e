package monitor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/wire"
)

var errNoHello = refuse(fsm.Invalid, "a stream must start with a hello, within %s", helloTimeout)

func refuse(grounds fsm.Grounds, format string, args ...any) error {
	return &fsm.Refusal{Grounds: grounds, Message: fmt.Sprintf(format, args...)}
}

// answer gives an error the code that tells the client whether anything was done.
func answer(err error) error {
	if refusal, is := errors.AsType[*fsm.Refusal](err); is {
		return wire.FromRefusal(refusal)
	}
	if refusal, is := errors.AsType[eventlog.RefusalError](err); is {
		return status.Error(codes.FailedPrecondition, string(refusal))
	}
	switch {
	case errors.Is(err, eventlog.ErrNotLeader), errors.Is(err, eventlog.ErrVoid): // Only another leader can have moved the revision.
		return wire.NotLeader()
	case errors.Is(err, eventlog.ErrUnknown):
		return status.Error(codes.Unavailable, err.Error())
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

func answerUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	defer contain(&err)
	response, err = handle(ctx, request)
	return response, answer(err)
}

// contain makes a panic the failure of one call, and not of every formation.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = status.Errorf(codes.Internal, "a fault in the monitor, which is worth reporting: %v\n%s", cause, debug.Stack())
	}
}

func (m *Monitor) answerStream(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	defer contain(&err)
	defer m.streams.Add(-1)
	switch {
	case m.streams.Add(1) > maxStreams:
		return status.Errorf(codes.ResourceExhausted, "this monitor has %d streams open, which is the most that it may\n  move some formations to another group of monitors", maxStreams)
	case m.log.Group() == "":
		return status.Error(codes.Unavailable, "this monitor has not joined its group yet")
	}
	return answer(handle(service, stream))
}

func parseFormation(text string) (fsm.FormationName, error) {
	name, err := fsm.ParseFormationName(text)
	if err != nil {
		return "", refuse(fsm.Invalid, "%s", err)
	}
	return name, nil
}

// A listener reads a stream in a goroutine of its own, which gRPC ends when the handler returns.
type listener[Request any] struct {
	first  chan *Request
	handle chan func(*Request)
	ended  chan error
}

func listen[Request any](ctx context.Context, receive func() (*Request, error)) *listener[Request] {
	l := &listener[Request]{first: make(chan *Request, 1), handle: make(chan func(*Request), 1), ended: make(chan error, 1)}
	go func() { l.ended <- l.run(ctx, receive) }()
	return l
}

func (l *listener[Request]) run(ctx context.Context, receive func() (*Request, error)) error {
	request, err := receive()
	if l.first <- request; err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case handle := <-l.handle:
		for {
			if request, err = receive(); err != nil {
				return err
			}
			handle(request)
		}
	}
}

// hello returns the first message, or nil if none comes. The rest wait for then.
func (l *listener[Request]) hello() *Request {
	select {
	case request := <-l.first:
		return request
	case <-time.After(helloTimeout):
		return nil
	}
}

func (l *listener[Request]) then(handle func(*Request)) { l.handle <- handle }

// publish calls send at once, and again on each change, ring or pulse, until the stream ends.
func (m *Monitor) publish(f *formation, ended <-chan error, also bell, send func(pulse bool) error) error {
	ticker := time.NewTicker(pulseInterval)
	defer ticker.Stop()
	for pulse := true; ; {
		changed, regrouped := f.changed.wait(), m.regrouped.wait()
		if err := send(pulse); err != nil {
			return err
		}
		pulse = false
		select {
		case <-changed:
		case <-also:
		case <-regrouped:
			pulse = true
		case <-ticker.C:
			pulse = true
		case err := <-ended:
			return err
		}
	}
}
