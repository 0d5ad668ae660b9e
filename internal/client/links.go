package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/internal/pause"
	pb "github.com/pgbaton/pgbaton/proto"
)

// The pause before a monitor is dialled again doubles from the first to the last.
const (
	firstRedial = 20 * time.Millisecond
	lastRedial  = 250 * time.Millisecond
)

var (
	errSilent    = errors.New("no answer")
	errRedundant = errors.New("the monitor is already reached at another address")
	errRival     = errors.New("it belongs to another group of monitors than the one in use")
)

// links keeps one stream open to every member of a group.
type links struct {
	client *Client
	// converse runs one stream to its end. It passes every Group that it receives to
	// hear, and stops at the first error. A monitor starts with one, and repeats it each second.
	converse func(ctx context.Context, conn *grpc.ClientConn, hear func(*pb.Group) error) error
	running  sync.WaitGroup

	mu sync.Mutex
	// dialling has the addresses that a goroutine looks after, and open has those that answer.
	dialling map[string]bool
	open     map[string]*pb.Group
	// led is the last group that had a leader, which was at ledAt.
	led   string
	ledAt time.Time
}

func (l *links) run(ctx context.Context) {
	l.dialling, l.open = map[string]bool{}, map[string]*pb.Group{}
	l.dialNew(ctx)
	l.running.Wait()
}

func (l *links) dialNew(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, address := range l.client.Monitors() {
		if !l.dialling[address] {
			l.dialling[address] = true
			l.running.Go(func() { l.maintain(ctx, address) })
		}
	}
}

func (l *links) maintain(ctx context.Context, address string) {
	wait, complained := firstRedial, false
	for l.stillWanted(address) {
		err := l.attempt(ctx, address)
		ended := l.release(address)
		if ended != nil {
			wait, complained = firstRedial, false
		}
		if !complained && ctx.Err() == nil && !errors.Is(err, errRedundant) {
			l.client.config.Logger.Warn("out of touch with a monitor; trying again", "monitor", address, "cause", cause(err))
			complained = true
		}
		if errors.Is(err, errRedundant) || errors.Is(err, errRival) {
			wait = silenceLimit
		}
		if !pause.For(ctx, wait) {
			return
		}
		wait = min(2*wait, lastRedial)
	}
}

func (l *links) stillWanted(address string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.client.Monitors(), address) {
		delete(l.dialling, address)
	}
	return l.dialling[address]
}

func (l *links) attempt(ctx context.Context, address string) error {
	conn, err := dial(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, end := context.WithCancelCause(ctx)
	defer end(nil)
	watchdog := time.AfterFunc(silenceLimit, func() { end(errSilent) })
	defer watchdog.Stop()
	err = l.converse(stream, conn, func(group *pb.Group) error {
		watchdog.Reset(silenceLimit)
		return l.hear(ctx, address, group)
	})
	if stream.Err() != nil {
		return context.Cause(stream)
	}
	return err
}

func (l *links) hear(ctx context.Context, address string, group *pb.Group) error {
	if err := l.claim(address, group); err != nil {
		return err
	}
	l.client.learn(group)
	l.dialNew(ctx)
	return nil
}

// claim admits one stream to each member, and to one group at a time: a monitor
// that was started empty by mistake must not give orders beside the real ones.
func (l *links) claim(address string, group *pb.Group) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for other, known := range l.open {
		switch {
		case other == address:
		case known.GetId() != group.GetId() && l.inCharge(known):
			return errRival
		case known.GetSelf() == group.GetSelf():
			return errRedundant
		}
	}
	if l.open[address] == nil {
		l.client.config.Logger.Info("in touch with a monitor", "monitor", address)
	}
	if l.open[address] = group; leaderOf(group) != "" {
		l.led, l.ledAt = group.GetId(), time.Now()
	}
	return nil
}

// inCharge lets a group keep its place through an election.
func (l *links) inCharge(group *pb.Group) bool {
	return leaderOf(group) != "" || group.GetId() == l.led && time.Since(l.ledAt) < silenceLimit
}

func (l *links) release(address string) *pb.Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer delete(l.open, address)
	return l.open[address]
}
