// Package monitor observes keepers and routers, has fsm decide, appends the
// events to the log and publishes what follows from them. It holds no rule of its
// own about formations, stores no observation, and never connects to PostgreSQL.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// Config is what `monitor run` is told.
type Config struct {
	DataDir string
	Listen  string
	// Advertise is where others reach this monitor. It defaults to Listen, with this host's name if that names none.
	Advertise string
	// Join has members of a group to join. Without it, an empty DataDir founds a group.
	Join []string
	// FenceCommand is a shell command that stops an old primary for certain. It may be empty.
	FenceCommand string
	// FenceTimeout bounds one run of FenceCommand. The default is DefaultFenceTimeout.
	FenceTimeout time.Duration
	// Insecure must be set: connections are neither encrypted nor checked.
	Insecure bool
	Logger   *slog.Logger
}

// Monitor is one member of a group of monitors.
type Monitor struct {
	config Config
	port   *eventlog.Port
	log    *eventlog.Log
	clock  clock
	// reign is nil unless this member leads and has caught up with the log.
	reign atomic.Pointer[reign]
	// logged fires after every change to the log, and regrouped when members come, go or take the lead.
	logged, regrouped signal
	streams           atomic.Int64
	// membership is held during a change to the group.
	membership sync.Mutex

	mu         sync.Mutex
	formations map[fsm.FormationName]*formation
}

// Open takes the port and the directory. Run must follow, and releases them.
func Open(ctx context.Context, config Config) (*Monitor, error) {
	if !config.Insecure {
		return nil, errors.New("this version cannot secure a monitor's port\n  on a network that you trust, add --insecure")
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	port, err := eventlog.Listen(ctx, config.Listen)
	if err != nil {
		return nil, err
	}
	m := &Monitor{config: config, port: port, formations: map[fsm.FormationName]*formation{}}
	if err := m.openLog(); err != nil {
		port.Release()
		return nil, err
	}
	return m, nil
}

func (m *Monitor) openLog() (err error) {
	if m.config.Advertise == "" {
		m.config.Advertise = defaultAdvertise(m.config.Listen, m.port.Addr())
	}
	if err := checkAddress(m.config.Advertise); err != nil {
		return fmt.Errorf("%w\n  give --advertise the HOST:PORT at which they reach this monitor", err)
	}
	m.log, err = eventlog.Open(eventlog.Config{
		Dir: m.config.DataDir, Port: m.port, Advertise: m.config.Advertise, Joining: len(m.config.Join) > 0,
		Changed: m.formationChanged, Logger: m.config.Logger,
	})
	return err
}

func defaultAdvertise(listen string, bound net.Addr) string {
	host, _, _ := net.SplitHostPort(listen)
	if unspecified(host) {
		host, _ = os.Hostname() // If there is none, the check of the address says so.
	}
	_, port, _ := net.SplitHostPort(bound.String())
	return net.JoinHostPort(host, port)
}

// Address is where others reach this monitor.
func (m *Monitor) Address() string { return m.config.Advertise }

// LocalAddress is where this process reaches it, whether or not Address resolves here.
func (m *Monitor) LocalAddress() string {
	host, port, _ := net.SplitHostPort(m.port.Addr().String())
	if unspecified(host) {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// AddressOf is where others reach another listener of this process.
func (m *Monitor) AddressOf(listener net.Listener) string {
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	if unspecified(host) {
		host, _, _ = net.SplitHostPort(m.Address())
	}
	return net.JoinHostPort(host, port)
}

// Run serves until ctx ends, and then returns nil. It returns an error if the monitor cannot go on.
func (m *Monitor) Run(ctx context.Context) error {
	defer m.port.Release()
	life, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	m.config.Logger.Info("the monitor is listening", "listen", m.port.Addr().String(), "advertise", m.Address(), "data_dir", m.config.DataDir)
	server := m.newServer()
	var tasks sync.WaitGroup
	tasks.Go(func() { stop(server.Serve(m.port)) })
	tasks.Go(func() { stop(m.stayMember(life)) })
	tasks.Go(func() { m.clock.run(life) })
	tasks.Go(func() { m.watchMembers(life) })
	tasks.Go(func() { m.log.Lead(life, m.lead) })
	err := m.awaitEnd(ctx, life)
	stop(nil)
	server.Stop()
	tasks.Wait()
	return errors.Join(err, m.log.Close())
}

func (m *Monitor) awaitEnd(asked, life context.Context) error {
	select {
	case <-life.Done():
		return context.Cause(life)
	case <-m.log.Done():
		return m.log.Err()
	case <-asked.Done():
	}
	ctx, cancel := context.WithTimeout(life, resignTimeout)
	defer cancel()
	if err := m.log.Resign(ctx); err != nil {
		m.config.Logger.Warn("no other monitor took over the leadership", "cause", err)
	}
	return nil
}

func (m *Monitor) newServer() *grpc.Server {
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(wire.MaxRequestBytes),
		grpc.MaxConcurrentStreams(maxConnectionStreams),
		grpc.ConnectionTimeout(helloTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: peerCheck, Timeout: peerCheck, MaxConnectionIdle: time.Minute}),
		grpc.StaticStreamWindowSize(wire.WindowBytes), grpc.StaticConnWindowSize(wire.WindowBytes),
		grpc.ReadBufferSize(bufferBytes), grpc.WriteBufferSize(bufferBytes),
		grpc.UnaryInterceptor(answerUnary), grpc.StreamInterceptor(m.answerStream),
		grpc.WaitForHandlers(true))
	pb.RegisterGroupServiceServer(server, groupService{m: m})
	pb.RegisterKeeperServiceServer(server, keeperService{m: m})
	pb.RegisterRouterServiceServer(server, routerService{m: m})
	pb.RegisterOperatorServiceServer(server, operatorService{m: m})
	return server
}
