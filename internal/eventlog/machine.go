package eventlog

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/fsm"
)

// maxStateBytes bounds a snapshot or a backup once it is unpacked.
const maxStateBytes = 1 << 30

// machine is the state as Raft drives it.
type machine struct {
	retained int
	changed  func(fsm.FormationName)
	fail     func(error)

	mu    sync.RWMutex
	state state
	// broken is set by an entry that cannot be read. To apply any later one would be to skip it.
	broken error
}

// Apply returns nil or an error.
func (m *machine) Apply(log *raft.Log) any {
	e, err := decodeEntry(log.Data)
	if err = m.applyEntry(e, err); err != nil {
		return err
	}
	m.changed(e.Formation)
	return nil
}

func (m *machine) applyEntry(e entry, unreadable error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if unreadable != nil {
		m.broken = unreadable
		m.fail(unreadable)
	}
	if m.broken != nil {
		return m.broken
	}
	return m.state.apply(e, m.retained)
}

func (m *machine) copy() (state, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.state.clone(), m.broken
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	s, err := m.copy()
	return &s, err
}

func (m *machine) Restore(source io.ReadCloser) error {
	restored, err := decodeState(source, "the snapshot")
	if err != nil {
		m.fail(err)
		return err
	}
	names := restored.names()
	m.mu.Lock()
	m.state = restored
	m.mu.Unlock()
	for _, name := range names {
		m.changed(name)
	}
	return nil
}

func (s *state) Persist(sink raft.SnapshotSink) error {
	if err := s.encode(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *state) Release() {}

// encode writes gzipped JSON. The gzip trailer is what reveals a damaged or truncated file.
func (s *state) encode(w io.Writer) error {
	packer := gzip.NewWriter(w)
	return errors.Join(json.NewEncoder(packer).Encode(s), packer.Close())
}

func decodeState(r io.Reader, what string) (state, error) {
	data, err := unpack(r)
	if err != nil {
		return state{}, fmt.Errorf("unpack %s: %w", what, err)
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil && s.Format <= format {
		return state{}, fmt.Errorf("read %s: %w", what, err)
	}
	if s.Formations == nil {
		s.Formations = emptyState().Formations
	}
	return s, checkFormat(what, s.Format)
}

func unpack(r io.Reader) ([]byte, error) {
	unpacker, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unpacker, maxStateBytes+1))
	if len(data) > maxStateBytes {
		return nil, fmt.Errorf("it holds more than %s", fsm.Bytes(maxStateBytes))
	}
	return data, err
}
