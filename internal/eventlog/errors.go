package eventlog

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

var (
	// ErrVoid means that nothing was appended, because the formation had moved on.
	ErrVoid = errors.New("the formation changed while the decision was being made")
	// ErrNotLeader means that nothing was done, because this member does not lead.
	ErrNotLeader = errors.New("this monitor is not the leader")
	// ErrUnknown means that the change may or may not take effect.
	ErrUnknown = errors.New("the monitor lost its leadership midway, so the change may or may not take effect")
)

// RefusalError is a request that was understood and turned down. It changed nothing.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

func refuse(format string, args ...any) error { return RefusalError(fmt.Sprintf(format, args...)) }

// format is the version of everything that this package stores.
const format = 1

type newerFormatError struct {
	what    string
	version int
}

func (e newerFormatError) Error() string {
	return fmt.Sprintf("%s has format %d, and this monitor reads up to %d\n  run the newer version of pgbaton that wrote it", e.what, e.version, format)
}

func checkFormat(what string, version int) error {
	switch {
	case version > format:
		return newerFormatError{what, version}
	case version < 1:
		return fmt.Errorf("%s has no format version", what)
	}
	return nil
}

func damaged(dir string, err error) error {
	return fmt.Errorf("the monitor's state in %s is damaged: %w\n"+
		"  move the directory aside, then\n"+
		"  if other monitors are running:  monitor run --join ADDRESS\n"+
		"  if you have a backup:           monitor restore --file FILE\n"+
		"  otherwise start empty, and the monitor learns its formations from the keepers", dir, err)
}

func writeError(dir string, err error) error {
	return fmt.Errorf("cannot write to %s: %w\n  free some space or repair the disk, then start the monitor again; no decision was lost", dir, err)
}

// diskError tells a disk that refuses from contents that are wrong.
func diskError(dir string, err error) error {
	var newer newerFormatError
	var errno syscall.Errno
	switch {
	case errors.As(err, &newer):
		return fmt.Errorf("in %s, %w", dir, newer)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("cannot use %s: %w\n  give --data-dir a directory that this user may write", dir, err)
	case errors.As(err, &errno) && errno != syscall.ENOENT:
		return writeError(dir, err)
	}
	return damaged(dir, err)
}
