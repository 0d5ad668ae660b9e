package keeper

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// directories holds the locks on PGDATA and the state directory. The locks are
// on the directories themselves, so there is no file for a clone to copy or a crash to leave.
type directories struct {
	locks   []*os.File
	created []string
}

func lockDirectories(pgdata, stateDir string) (*directories, error) {
	d := &directories{}
	for _, dir := range []struct{ flag, path string }{{"--pgdata", pgdata}, {"--state-dir", stateDir}} {
		err := d.lock(dir.path)
		switch {
		case err == nil:
			continue
		case errors.Is(err, unix.EWOULDBLOCK):
			err = fmt.Errorf("another keeper is already using %s\n  stop it, or give this one its own %s", dir.path, dir.flag)
		default:
			err = fmt.Errorf("cannot use %s: %w\n  give %s a directory that this user owns, or may create", dir.path, err, dir.flag)
		}
		d.abandon()
		return nil, err
	}
	return d, nil
}

func (d *directories) lock(path string) error {
	if err := d.create(path); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	d.locks = append(d.locks, dir)
	if err := checkOwned(dir); err != nil {
		return err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		d.created = nil // whoever holds the lock needs them
		return err
	}
	return nil
}

func checkOwned(dir *os.File) error {
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return errors.New("it is not a directory")
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) != os.Geteuid() {
		return errors.New("it belongs to another user")
	}
	return unix.Access(dir.Name(), unix.W_OK)
}

func (d *directories) create(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := d.create(filepath.Dir(path)); err != nil {
		return err
	}
	err := os.Mkdir(path, 0o700)
	if err == nil {
		d.created = append(d.created, path)
	}
	if errors.Is(err, os.ErrExist) { // keepers that start together may share a parent
		return nil
	}
	return err
}

// abandon also takes back the directories that were made, as far as they are still empty.
func (d *directories) abandon() {
	for _, path := range slices.Backward(d.created) {
		_ = os.Remove(path)
	}
	d.release()
}

func (d *directories) release() {
	for _, lock := range d.locks {
		_ = lock.Close()
	}
}
