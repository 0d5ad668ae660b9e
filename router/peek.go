package router

import (
	"errors"
	"net"
	"syscall"
)

// peeker returns a function that reports whether a read of conn would return at
// once. It neither blocks, allocates nor disturbs a read that is under way.
func peeker(conn net.Conn) func() bool {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return func() bool { return false }
	}
	var readable bool
	var first [1]byte
	peek := func(fd uintptr) {
		// Go's sockets are non-blocking. An error other than this one would be
		// taken from the reader, which then finds the end of the stream instead.
		_, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		readable = !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
	}
	return func() bool { return raw.Control(peek) != nil || readable }
}
