package router

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// spareConnections may be open beyond MaxSessions, so that a full router
	// still serves cancel requests and explains its refusals.
	spareConnections = 1024
	// partingTime is how long a client has to take its last message.
	partingTime = time.Second
	// lingerTime is how long its last bytes are then awaited.
	lingerTime  = 250 * time.Millisecond
	acceptPause = 50 * time.Millisecond
)

// keepAlive finds dead peers within a minute and never cuts a live, idle one.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 6}

// longAgo is a deadline that interrupts a blocked read.
var longAgo = time.Unix(1, 0)

// Serve accepts clients until ctx ends or the listener is closed. It then
// closes the listener, ends its sessions and waits for them. It returns nil if
// ctx ended. One router may serve several listeners.
func (r *Router) Serve(ctx context.Context, listener net.Listener) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	serving, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(errShutdown)
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			clients.Go(func() { r.serveClient(serving, conn) })
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accept clients on %s: %w", listener.Addr(), err)
		default: // Out of file descriptors, say: the sessions that we have go on.
			r.config.Logger.Warn("cannot accept a client", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (r *Router) serveClient(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer r.connections.Add(-1)
	if r.connections.Add(1)-spareConnections > int64(r.config.MaxSessions) {
		_ = conn.SetWriteDeadline(time.Now().Add(partingTime))
		_, _ = conn.Write(tooManyClients(r.config.MaxSessions).encode(severityFatal))
		return
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // A socket that refuses is already dead.
	}
	newSession(ctx, r, conn).run()
}

// linger reads what the client is still sending. Closing on unread bytes would
// reset the connection, which can overtake the error that explains why.
func linger(conn net.Conn) {
	closeWrite(conn)
	_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, conn)
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
