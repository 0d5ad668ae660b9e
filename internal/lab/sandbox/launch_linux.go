package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const wardenName = "pgbaton-lab-warden"

// The files that a warden inherits.
const (
	lineDescriptor = 3 + iota
	claimDescriptor
)

// Any program that imports this package can be its own warden, a test included.
func init() {
	if os.Args[0] != wardenName {
		return
	}
	if err := runWarden(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (s *Sandbox) startWarden() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "line"), os.NewFile(uintptr(pair[1]), "line")
	claim, claimErr := s.ports.claim.File()
	log, logErr := os.Create(filepath.Join(s.Dir, "warden.log"))
	defer closeAll(ours, theirs, claim, log)
	s.line, err = asLine(ours)
	if err := errors.Join(claimErr, logErr, err); err != nil {
		return err
	}
	warden := &exec.Cmd{Path: "/proc/self/exe", Args: []string{wardenName}, Dir: "/", Stderr: log,
		ExtraFiles: []*os.File{theirs, claim}, SysProcAttr: s.wardenAttributes()}
	if err := warden.Start(); err != nil {
		return errors.Join(err, s.line.Close())
	}
	s.warden = warden
	return nil
}

// wardenAttributes puts the warden in a session of its own, so that Ctrl-C reaches only the owner.
func (s *Sandbox) wardenAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if !s.options.Isolated {
		return attributes
	}
	attributes.Cloneflags = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	if os.Geteuid() != 0 {
		// The user keeps its own id, since PostgreSQL refuses 0. Capabilities then survive exec only as ambient ones.
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: s.user.UID, HostID: s.user.UID, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: s.user.GID, HostID: s.user.GID, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	return attributes
}

func asLine(socket *os.File) (*net.UnixConn, error) {
	conn, err := net.FileConn(socket)
	line, _ := conn.(*net.UnixConn)
	return line, err
}
