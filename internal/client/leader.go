package client

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/internal/pause"
	pb "github.com/pgbaton/pgbaton/proto"
)

const (
	// askAgain is the pause between questions to a member during an election.
	askAgain = 50 * time.Millisecond
	// silenceLimit is how long a monitor may say nothing before its connection is given up.
	silenceLimit = 3 * time.Second
	// pulseInterval is how often a monitor is asked for a sign of life during a call.
	pulseInterval = 250 * time.Millisecond
)

// contact is one member's answer to "who are you?".
type contact struct {
	address string
	conn    *grpc.ClientConn
	group   *pb.Group
	err     error
}

func ask(ctx context.Context, conn *grpc.ClientConn) (*pb.Group, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	response, err := pb.NewGroupServiceClient(conn).GetGroup(ctx, &pb.GetGroupRequest{})
	return response.GetGroup(), err
}

func greet(ctx context.Context, address string) contact {
	conn, err := dial(address)
	if err != nil {
		return contact{address: address, err: err}
	}
	group, err := ask(ctx, conn)
	return contact{address: address, conn: conn, group: group, err: err}
}

func (c contact) close() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
}

// findLeader asks all members at once, so that one that is silent delays nobody.
// If none leads, it returns the last word of each along with the error.
func (c *Client) findLeader(ctx context.Context) (contact, map[string]contact, error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	search, stop := context.WithTimeout(ctx, c.config.Patience)
	defer stop()
	answers, last := make(chan contact), map[string]contact{}
	for {
		for _, address := range c.Monitors() {
			if _, asked := last[address]; !asked {
				last[address] = contact{address: address, err: context.DeadlineExceeded}
				asking.Go(func() { keepAsking(search, address, answers) })
			}
		}
		select {
		case answer := <-answers:
			c.learn(answer.group)
			if answer.group.GetLeading() {
				return answer, nil, nil
			}
			answer.close()
			last[answer.address] = answer
		case <-search.Done():
			return contact{}, last, c.noLeader(last)
		}
	}
}

func keepAsking(ctx context.Context, address string, answers chan<- contact) {
	for {
		answer := greet(ctx, address)
		if deadline, _ := ctx.Deadline(); ctx.Err() != nil || time.Until(deadline) < askAgain { // Its error may be our own deadline.
			answer.close()
			return
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
			answer.close()
		}
		if !pause.For(ctx, askAgain) {
			return
		}
	}
}

func (c *Client) noLeader(last map[string]contact) error {
	var states []string
	answering := false
	for _, address := range c.Monitors() {
		if answer, asked := last[address]; asked && answer.err == nil {
			states, answering = append(states, address+" (up)"), true
		} else if asked {
			states = append(states, fmt.Sprintf("%s (%s)", address, cause(answer.err)))
		}
	}
	if answering {
		return leaderlessError("the monitors have no leader: " + strings.Join(states, ", ") +
			"\n  start those that are down: a majority must be up and reach each other")
	}
	return fmt.Errorf("%w at %s\n  check that it is running, and the address in --monitor", ErrUnreachable, strings.Join(states, ", "))
}

// findAny prefers the leader, and failing that takes any member that has joined.
func (c *Client) findAny(ctx context.Context) (contact, error) {
	leader, last, err := c.findLeader(ctx)
	for _, address := range c.Monitors() {
		if last[address].group.GetId() == "" {
			continue
		}
		member := greet(ctx, address)
		if member.err == nil {
			return member, nil
		}
		member.close()
	}
	return leader, err
}

// use runs a call on a connection and then closes it. The call is cancelled if
// the member falls silent, or if the leadership comes or goes while it streams.
func (c contact) use(ctx context.Context, streams bool, call func(context.Context, *grpc.ClientConn) error) error {
	defer c.close()
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		defer cancel()
		for pause.For(ctx, pulseInterval) {
			if group, err := ask(ctx, c.conn); err != nil || streams && leaderOf(group) != leaderOf(c.group) {
				return
			}
		}
	})
	return call(ctx, c.conn)
}

func leaderOf(group *pb.Group) string {
	for _, member := range group.GetMembers() {
		if member.GetLeader() {
			return member.GetId()
		}
	}
	return ""
}
