package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Blocks lie below the ephemeral range, so that no outgoing connection takes
// the port of a server while it is down.
const (
	firstPort     = 21000
	portsPerBlock = 50
	portBlocks    = 200
)

// A portBlock belongs to whoever listens on its first port. The kernel settles
// races for it, and frees it when the owner dies.
type portBlock struct {
	claim *net.TCPListener
	base  int
	taken atomic.Int32
}

func claimPorts() (*portBlock, error) {
	for _, block := range rand.Perm(portBlocks) {
		base := firstPort + block*portsPerBlock
		if claim, err := listen(base); err == nil {
			return &portBlock{claim: claim, base: base}, nil
		}
	}
	return nil, errors.New("no free ports on 127.0.0.1 for another lab; stop one first")
}

func (b *portBlock) take() (int, error) {
	for {
		offset := int(b.taken.Add(1))
		if offset >= portsPerBlock {
			return 0, fmt.Errorf("a lab has at most %d ports", portsPerBlock-1)
		}
		if isFree(b.base + offset) {
			return b.base + offset, nil
		}
	}
}

// isFree dials rather than binds: a child forked at this moment would hold a probing listener open until its exec.
func isFree(port int) bool {
	conn, err := net.DialTCP("tcp4", nil, loopback(port))
	if err == nil {
		_ = conn.Close()
	}
	return err != nil
}

func listen(port int) (*net.TCPListener, error) { return net.ListenTCP("tcp4", loopback(port)) }

func loopback(port int) *net.TCPAddr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port} }
