package eventlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	storeFile = "raft.db"
	// lockWait covers the moment for which a killed monitor still holds its lock.
	lockWait = time.Second
	// stallLimit is how long a write may take before its leader makes way for another.
	stallLimit = 3 * time.Second
)

// store is Raft's log on disk. It adds a checksum to every entry, and stops
// the monitor at the first write that fails or entry that is damaged.
type store struct {
	*raftboltdb.BoltStore
	dir  string
	fail func(error)
	// writing is when the append that is under way began. Raft makes one at a time.
	writing atomic.Pointer[time.Time]
}

func openStore(dir string, fail func(error)) (*store, error) {
	bolt, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, storeFile), BoltOptions: &bbolt.Options{Timeout: lockWait}, MsgpackUseNewTimeFormat: true,
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another monitor is running on %s\n  stop it, or give this one its own --data-dir", dir)
	} else if err != nil {
		return nil, diskError(dir, fmt.Errorf("open %s: %w", storeFile, err))
	}
	return &store{BoltStore: bolt, dir: dir, fail: fail}, nil
}

func checksum(entry *raft.Log) []byte {
	sum := crc32.NewIEEE()
	_, _ = fmt.Fprintf(sum, "%d %d %d ", entry.Index, entry.Term, uint8(entry.Type))
	_, _ = sum.Write(entry.Data)
	return binary.BigEndian.AppendUint32(nil, sum.Sum32())
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = checksum(entry)
	}
	s.writing.Store(new(time.Now()))
	defer s.writing.Store(nil)
	err := s.BoltStore.StoreLogs(sealed)
	if err != nil {
		s.fail(writeError(s.dir, err))
	}
	return err
}

func (s *store) stalled() bool {
	began := s.writing.Load()
	return began != nil && time.Since(*began) > stallLimit
}

func (s *store) GetLog(index uint64, entry *raft.Log) error {
	err := s.BoltStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		s.abandon(damaged(s.dir, fmt.Errorf("entry %d of %s fails its checksum", index, storeFile)))
	}
	entry.Extensions = nil
	return nil
}

func (s *store) SetUint64(key []byte, value uint64) error {
	if err := s.BoltStore.SetUint64(key, value); err != nil {
		s.abandon(writeError(s.dir, err))
	}
	return nil
}

// abandon ends the calling goroutine of Raft's, which would answer an error here with a panic.
func (s *store) abandon(err error) {
	s.fail(err)
	runtime.Goexit()
}

// readAll reads every entry, so that damage shows at start-up and not in a failover.
// A crash while a snapshot was being installed leaves a gap among those that it covers.
func (s *store) readAll(covered uint64, visit func(*raft.Log) error) error {
	first, errFirst := s.FirstIndex()
	last, errLast := s.LastIndex()
	if err := errors.Join(errFirst, errLast); err != nil || last == 0 {
		return err
	}
	for index := first; index <= last; index++ {
		var entry raft.Log
		if err := s.GetLog(index, &entry); err != nil && index <= covered {
			continue
		} else if err != nil {
			return fmt.Errorf("entry %d of %s: %w", index, storeFile, err)
		}
		if err := visit(&entry); err != nil {
			return err
		}
	}
	return nil
}

// IsMonotonic has Raft empty the log when it installs a snapshot, and so leave no gap.
func (s *store) IsMonotonic() bool { return true }

// close does not wait for ever: a panic in a damaged file can leave one of bbolt's locks held.
func (s *store) close() error {
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(lockWait):
		return nil
	}
}
