package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// maxSocketPath is the shorter of Linux's limit (107) and macOS's.
const maxSocketPath = 103

// socketDir is the state directory, or a private one in /tmp where a socket's path would not fit in that.
func socketDir(stateDir string) (string, error) {
	if len(stateDir+"/.s.PGSQL.65535") <= maxSocketPath && !strings.ContainsAny(stateDir, "\n\r") {
		return stateDir, nil
	}
	sum := sha256.Sum256([]byte(stateDir))
	dir := fmt.Sprintf("/tmp/pgbaton-%d-%x", os.Getuid(), sum[:8])
	return dir, makePrivateDir(dir)
}

func makePrivateDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Getuid() || info.Mode() != fs.ModeDir|0o700 {
		return fmt.Errorf("%s is not a private directory of this user: remove it, or give --state-dir a shorter path", dir)
	}
	return nil
}

// knock returns once the postmaster has been through its main loop. It takes no connection slot and logs nothing.
func (p *postmaster) knock(ctx context.Context) error {
	network, address := pgconn.NetworkAddress(p.socket.Host, p.socket.Port)
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request, _ := new(pgproto3.SSLRequest).Encode(nil)
	if _, err = conn.Write(request); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}
