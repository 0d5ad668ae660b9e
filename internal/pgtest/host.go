package pgtest

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// Ports lie below the kernel's ephemeral ones, so that no outgoing connection
// takes the port of a server while it is stopped.
const (
	firstPort    = 12000
	portCount    = 6000
	portAttempts = 100
)

// Program returns the path of a PostgreSQL program: in $PGBATON_PG_BINDIR, or
// else in Debian's newest installation, or else on $PATH.
func Program(name string) (string, error) {
	if dir := os.Getenv("PGBATON_PG_BINDIR"); dir != "" {
		return exec.LookPath(filepath.Join(dir, name))
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/" + name); len(found) > 0 {
		return found[len(found)-1], nil
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("install PostgreSQL 14 or later, or set PGBATON_PG_BINDIR: %w", err)
	}
	return path, nil
}

// owner returns the user to run servers as, or nil for the current one.
// PostgreSQL refuses to run as root.
func owner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil //nolint:nilnil // As exec.Cmd has it.
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func makeRoot() (string, error) {
	credential, err := owner()
	if err != nil {
		return "", err
	}
	root, err := os.MkdirTemp("", "pgtest")
	if err == nil && credential != nil {
		err = os.Chown(root, int(credential.Uid), int(credential.Gid))
	}
	return root, err
}

func (s *Server) command(program string, arguments ...string) (*exec.Cmd, error) {
	path, pathErr := Program(program)
	credential, ownerErr := owner()
	command := exec.Command(path, arguments...)
	command.Dir = s.root
	command.Env = []string{"LC_ALL=C", "PATH=" + os.Getenv("PATH"), "HOME=" + s.root}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	endWithParent(command.SysProcAttr)
	return command, errors.Join(pathErr, ownerErr)
}

func (s *Server) run(program string, arguments ...string) error {
	command, err := s.command(program, arguments...)
	if err != nil {
		return err
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

func freePort() (int, error) {
	for range portAttempts {
		var random [2]byte
		_, _ = rand.Read(random[:]) // It never fails.
		port := firstPort + int(binary.BigEndian.Uint16(random[:]))%portCount
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("found no free port on loopback")
}
