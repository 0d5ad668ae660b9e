package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const maxHosts = 100

// Host is a directory, an address, and the processes that run there.
type Host struct {
	Name, Dir, IP string

	box    *Sandbox
	number int
	hidden bool
}

// AddHost makes a host. In an isolated sandbox its name resolves, for the sandbox's programs and for Resolve.
func (s *Sandbox) AddHost(name string) (*Host, error) {
	s.naming.Lock()
	defer s.naming.Unlock()
	if len(s.hosts) == maxHosts {
		return nil, fmt.Errorf("a lab has at most %d hosts", maxHosts)
	}
	h := &Host{Name: name, Dir: filepath.Join(s.Dir, name), IP: "127.0.0.1", box: s, number: len(s.hosts) + 1}
	if s.options.Isolated {
		h.IP = hostIP(h.number).String()
	}
	if err := s.Mkdir(h.Dir); err != nil {
		return nil, err
	}
	s.hosts = append(s.hosts, h)
	return h, errors.Join(h.do(request{Op: opAddHost, Path: h.Dir}), s.writeNames())
}

// hostIP is in the loopback range, so that a program run outside the sandbox by mistake stays on this machine.
func hostIP(number int) net.IP { return net.IPv4(127, 77, 0, byte(number)) }

func (h *Host) do(r request) error {
	_, err := h.call(r)
	return err
}

func (h *Host) call(r request) (reply, error) {
	r.Host = h.number
	answer, err := h.box.call(r)
	if err != nil {
		return answer, fmt.Errorf("on %s: %w", h.Name, err)
	}
	return answer, nil
}

// Dial connects as a program on the host would.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	var dialer net.Dialer
	if h.box.options.Isolated {
		dialer.Control = h.moveSocket
	}
	return dialer.DialContext(ctx, network, address)
}

// moveSocket swaps a socket that is about to connect for one made in the host's network.
func (h *Host) moveSocket(_, _ string, socket syscall.RawConn) error {
	answer, err := h.call(request{Op: opSocket})
	if err != nil {
		return err
	}
	defer closeAll(answer.files...)
	controlErr := socket.Control(func(descriptor uintptr) {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		err = errors.Join(unix.Dup2(int(answer.files[0].Fd()), int(descriptor)), unix.SetNonblock(int(descriptor), true))
		unix.CloseOnExec(int(descriptor))
	})
	return errors.Join(controlErr, err)
}

// Resolve looks a name up as the sandbox's programs do. It never asks a name server.
func (s *Sandbox) Resolve(_ context.Context, name string) ([]string, error) {
	s.naming.Lock()
	defer s.naming.Unlock()
	if net.ParseIP(name) != nil {
		return []string{name}, nil
	}
	if i := slices.IndexFunc(s.hosts, func(h *Host) bool { return h.Name == name && !h.hidden }); i >= 0 {
		return []string{s.hosts[i].IP}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// SetResolvable takes the host's name out of the sandbox's name service, or puts it back.
func (h *Host) SetResolvable(resolvable bool) error {
	h.box.naming.Lock()
	defer h.box.naming.Unlock()
	h.hidden = !resolvable
	return h.box.writeNames()
}

func (s *Sandbox) writeNames() error {
	if !s.options.Isolated {
		return nil
	}
	lines := []string{"127.0.0.1 localhost"}
	for _, h := range s.hosts {
		if !h.hidden {
			lines = append(lines, h.IP+" "+h.Name)
		}
	}
	return s.WriteFile(filepath.Join(s.Dir, "hosts"), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
