package router_test

import (
	"syscall"
	"testing"

	"github.com/pgbaton/pgbaton/router"
)

func TestKeepaliveFindsADeadPeerOnEitherSide(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	r.connect("")
	sockets := router.Sockets(r.Router)
	equal(t, "sockets", len(sockets), 2)
	for _, socket := range sockets {
		raw, err := socket.(syscall.Conn).SyscallConn()
		check(t, err)
		option := func(level, name int) (value int) {
			check(t, raw.Control(func(fd uintptr) { value, err = syscall.GetsockoptInt(int(fd), level, name) }))
			check(t, err)
			return value
		}
		tcp := func(name int) int { return option(syscall.IPPROTO_TCP, name) }
		equal(t, "keepalive", option(syscall.SOL_SOCKET, syscall.SO_KEEPALIVE), 1)
		equal(t, "seconds", tcp(syscall.TCP_KEEPIDLE)+tcp(syscall.TCP_KEEPINTVL)*tcp(syscall.TCP_KEEPCNT), 45)
	}
}
