// Package client dials a group of monitors: the leader for a call, and every
// member for a keeper's or a router's stream. It speaks in fsm's types. It
// decides nothing, and never repeats a command whose outcome it does not know.
package client

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// maxMonitors bounds the addresses that a client is given, and those that it learns.
const maxMonitors = 16

// defaultPatience covers an election, and a monitor that is being restarted.
const defaultPatience = 3 * time.Second

// Config says which monitors to dial.
type Config struct {
	// Monitors has the HOST:PORT of at least one member. The others are learned from it.
	Monitors []string
	// Insecure must be set: connections are not encrypted.
	Insecure bool
	// Actor is who the events of this client's commands are ascribed to.
	Actor string
	// Patience is how long a call looks for the leader. The default is three seconds.
	Patience time.Duration
	Logger   *slog.Logger
}

// Client holds no connection between calls, so it needs no closing. It is safe for concurrent use.
type Client struct {
	config Config

	mu      sync.Mutex
	learned []string
}

// New checks the configuration. It dials nothing.
func New(config Config) (*Client, error) {
	switch {
	case !config.Insecure:
		return nil, errors.New("this version cannot secure its connections to a monitor\n  on a network that you trust, add --insecure")
	case len(config.Monitors) == 0:
		return nil, errors.New("no monitor was named\n  give one with --monitor HOST:PORT")
	case len(config.Monitors) > maxMonitors:
		return nil, fmt.Errorf("%d monitors were named, and the limit is %d\n  one is enough: the others are learned from it", len(config.Monitors), maxMonitors)
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	if config.Patience == 0 {
		config.Patience = defaultPatience
	}
	return &Client{config: config}, nil
}

// Monitors lists the addresses that the client was given, then those that it
// has learned. A program that stores them can start while the given ones are down.
func (c *Client) Monitors() (addresses []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, address := range slices.Concat(c.config.Monitors, c.learned) {
		if !slices.Contains(addresses, address) && len(addresses) < maxMonitors {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// learn adds a member's list to what is known. Only a leader's list is current enough to take any away.
func (c *Client) learn(group *pb.Group) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if group.GetLeading() {
		c.learned = nil
	}
	for _, member := range group.GetMembers() {
		if address := member.GetAddress(); address != "" && !slices.Contains(c.learned, address) && len(c.learned) < maxMonitors {
			c.learned = append(c.learned, address)
		}
	}
}

// dial makes a connection for one attempt. A new one looks the name up again, and inherits no back-off.
func dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(wire.WindowBytes),
		grpc.WithStaticConnWindowSize(wire.WindowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxResponseBytes)))
}
