package eventlog

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// peerAddress is "ID@HOST:PORT". Raft itself would talk to whoever answers at
// an address, and a monitor that lost its directory is no longer that member.
type peerAddress string

func newPeerAddress(id MemberID, hostPort string) peerAddress {
	return peerAddress(string(id) + "@" + hostPort)
}

func (a peerAddress) Network() string { return "tcp" }
func (a peerAddress) String() string  { return string(a) }

func (a peerAddress) split() (MemberID, string) {
	id, hostPort, _ := strings.Cut(string(a), "@")
	return MemberID(id), hostPort
}

// After raftGreeting a caller sends its role, then the ID of the member that it wants.
const (
	callerFollows byte = iota
	callerLeads
)

// streams carries Raft's connections over the shared port.
type streams struct {
	*inbox
	self peerAddress
	// leading reports whether this member leads.
	leading func() bool
	// mistaken is called when a leader takes this monitor for a member that it is not.
	mistaken func(leader net.Addr)

	life context.Context // Raft's interface passes none.
	end  context.CancelFunc
	wg   sync.WaitGroup
}

func newStreams(port *Port, self peerAddress, leading func() bool, mistaken func(net.Addr)) *streams {
	s := &streams{inbox: newInbox(self), self: self, leading: leading, mistaken: mistaken}
	s.life, s.end = context.WithCancel(context.Background())
	s.wg.Go(func() { s.acceptAll(port.raft) })
	return s
}

func (s *streams) acceptAll(port net.Listener) {
	defer context.AfterFunc(s.life, func() { _ = port.Close() })()
	for {
		conn, err := port.Accept()
		if err != nil {
			return
		}
		s.wg.Go(func() { s.admit(s.own(conn)) })
	}
}

func (s *streams) admit(conn net.Conn) {
	greeting, err := readGreeting(conn, 1+memberIDLength)
	if id, _ := s.self.split(); err == nil && MemberID(greeting[1:]) == id {
		s.deliver(conn)
		return
	}
	if err == nil && greeting[0] == callerLeads {
		s.mistaken(conn.RemoteAddr())
	}
	_ = conn.Close()
}

// Dial implements raft.StreamLayer.
func (s *streams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	id, hostPort := peerAddress(address).split()
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(s.life, "tcp", hostPort)
	if err != nil {
		return nil, err
	}
	role := callerFollows
	if s.leading() {
		role = callerLeads
	}
	if _, err := conn.Write(append([]byte{raftGreeting, role}, id...)); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("greet %s: %w", hostPort, err)
	}
	return s.own(conn), nil
}

// Close also ends every connection, so that a shutdown waits for no silent peer.
func (s *streams) Close() error {
	s.end()
	err := s.inbox.Close()
	s.wg.Wait()
	return err
}

func (s *streams) own(conn net.Conn) net.Conn {
	return &ownedConn{Conn: conn, disown: context.AfterFunc(s.life, func() { _ = conn.Close() })}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c *ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}
