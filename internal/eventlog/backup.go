package eventlog

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/fsm"
)

// Backup writes every formation's state and history.
func (l *Log) Backup(w io.Writer) error {
	s, err := l.machine.copy()
	if err != nil {
		return err
	}
	return s.encode(w)
}

// Restore makes dir the only member of a new group that holds a backup. To each
// formation it appends what mark proposes, and it returns their names.
func Restore(dir string, backup io.Reader, mark func(History) Proposal) ([]fsm.FormationName, error) {
	s, err := decodeState(backup, "the backup")
	if newer := new(newerFormatError); errors.As(err, newer) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("the file is not a whole backup of a monitor: %w\n  use one that `ctl backup monitor` wrote", err)
	}
	for _, name := range s.names() {
		if err := s.apply(mark(s.Formations[name]).entry(), maxFormationEvents); err != nil {
			return nil, err
		}
	}
	if err := prepareUnused(dir); err != nil {
		return nil, err
	}
	return s.names(), s.install(dir)
}

func prepareUnused(dir string) error {
	for _, name := range []string{identityFile, storeFile} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s already holds a monitor's state\n  move it aside, or restore into another --data-dir", dir)
		}
	}
	return prepareDir(dir)
}

// install writes the identity last, so that a restore that was interrupted cannot be run.
func (s *state) install(dir string) error {
	store, err := openStore(dir, func(error) {})
	if err != nil {
		return err
	}
	id := newIdentity()
	id.Group = GroupID(newID())
	err = errors.Join(store.BoltStore.SetUint64(currentTermKey, 1), store.Close())
	if err == nil {
		err = s.writeFirstSnapshot(dir, id.Member)
	}
	if err == nil {
		err = id.write(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w\n  free some space, empty the directory and restore again", dir, err)
	}
	return nil
}

// writeFirstSnapshot gives the member no address: it records its own when it first leads.
func (s *state) writeFirstSnapshot(dir string, id MemberID) error {
	snapshots, err := raft.NewFileSnapshotStore(dir, snapshotsKept, io.Discard)
	if err != nil {
		return err
	}
	_, addressEncoder := raft.NewInmemTransport("")
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, alone(id, newPeerAddress(id, "")), 1, addressEncoder)
	if err != nil {
		return err
	}
	return s.Persist(sink)
}
