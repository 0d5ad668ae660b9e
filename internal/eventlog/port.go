package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/pgbaton/pgbaton/internal/pause"
)

const (
	// raftGreeting is the first byte of a Raft connection. Neither HTTP/2 nor TLS starts with it.
	raftGreeting byte = 0xB7
	// greetingTimeout bounds the wait for a connection's first bytes.
	greetingTimeout = 5 * time.Second
	// acceptPause is the wait after a failed accept, as when file descriptors run out.
	acceptPause = 50 * time.Millisecond
)

// Port is a monitor's one TCP port. It sorts connections by their first byte:
// Raft's go to the Log, and Accept returns all others.
type Port struct {
	*inbox
	raft     *inbox
	listener net.Listener
	stop     context.CancelFunc
	sorting  sync.WaitGroup
}

// Listen opens the port.
func Listen(ctx context.Context, address string) (*Port, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is taken\n  stop the program that holds it, or choose another with --listen", address)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w\n  give --listen a HOST:PORT of this machine", address, err)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Port{inbox: newInbox(listener.Addr()), raft: newInbox(listener.Addr()), listener: listener, stop: stop}
	p.sorting.Go(func() { p.acceptAll(ctx) })
	return p, nil
}

// Release closes the port for both protocols. Close ends only Accept, so that Raft can outlive gRPC.
func (p *Port) Release() {
	p.stop()
	_ = errors.Join(p.listener.Close(), p.Close(), p.raft.Close())
	p.sorting.Wait()
}

func (p *Port) acceptAll(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := p.listener.Accept()
		if err != nil {
			pause.For(ctx, acceptPause)
			continue
		}
		p.sorting.Go(func() { p.sort(ctx, conn) })
	}
}

func (p *Port) sort(ctx context.Context, conn net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	first, err := readGreeting(conn, 1)
	switch {
	case err != nil:
		_ = conn.Close()
	case first[0] == raftGreeting:
		p.raft.deliver(conn)
	default:
		p.deliver(&peekedConn{Conn: conn, reader: io.MultiReader(bytes.NewReader(first), conn)})
	}
}

func readGreeting(conn net.Conn, size int) ([]byte, error) {
	greeting := make([]byte, size)
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return nil, err
	}
	return greeting, conn.SetReadDeadline(time.Time{})
}

// peekedConn gives back the byte that sorting took.
type peekedConn struct {
	net.Conn
	reader io.Reader
}

func (c *peekedConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

// inbox is a net.Listener that is handed its connections.
type inbox struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newInbox(address net.Addr) *inbox {
	return &inbox{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (i *inbox) deliver(conn net.Conn) {
	select {
	case i.conns <- conn:
	case <-i.closed:
		_ = conn.Close()
	}
}

func (i *inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-i.conns:
		return conn, nil
	case <-i.closed:
		return nil, net.ErrClosed
	}
}

func (i *inbox) Close() error {
	i.once.Do(func() { close(i.closed) })
	return nil
}

func (i *inbox) Addr() net.Addr { return i.address }
