package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
)

const (
	stateFile    = "state.json"
	stateVersion = 1
)

// state is what a keeper knows across restarts. Its Key is empty until the node has registered.
type state struct {
	Formation fsm.FormationName `json:"formation"`
	Name      fsm.NodeName      `json:"name"`
	Key       fsm.NodeKey       `json:"key"`
	// SystemID is that of the cluster last seen in PGDATA.
	SystemID fsm.SystemID `json:"system_id,string"`

	GivenMonitors   []string `json:"given_monitors"`
	LearnedMonitors []string `json:"learned_monitors"`

	Memory plan.Memory `json:"memory"`
	// Copy is the monitor's, and came with Memory's assignment.
	Copy string `json:"copy"`
}

func (s state) formationCopy() []byte { return []byte(s.Copy) }

// envelope is the file. Its checksum covers State with the white space taken out.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32"`
	State    json.RawMessage `json:"state"`
}

// store keeps the state on disk. Reading it never waits for a write.
type store struct {
	path    string
	writing sync.Mutex
	stored  atomic.Pointer[state]
}

func openStore(dir string) (*store, error) {
	s := &store{path: filepath.Join(dir, stateFile)}
	var stored state
	content, err := os.ReadFile(s.path)
	if err == nil {
		stored, err = decodeState(content)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot use the keeper's state in %s: %w", s.path, err)
	}
	s.stored.Store(&stored)
	return s, nil
}

func (s *store) current() state { return *s.stored.Load() }

func (s *store) update(change func(*state)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	next := s.current()
	change(&next)
	content, err := encodeState(next)
	if err == nil {
		err = durable.WriteFile(s.path, content)
	}
	if err != nil {
		return fmt.Errorf("storing the keeper's state: %w", err)
	}
	s.stored.Store(&next)
	return nil
}

func encodeState(s state) ([]byte, error) {
	body, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	content, err := json.MarshalIndent(envelope{stateVersion, crc32.ChecksumIEEE(body), body}, "", "  ")
	return append(content, '\n'), err
}

func decodeState(content []byte) (s state, err error) {
	var file envelope
	var body bytes.Buffer
	err = json.Unmarshal(content, &file)
	if file.Version > stateVersion {
		return state{}, fmt.Errorf("it has version %d, and this keeper reads up to %d\n  run the newer keeper that wrote it", file.Version, stateVersion)
	}
	err = errors.Join(err, json.Compact(&body, file.State), json.Unmarshal(file.State, &s))
	if err != nil || file.Version < 1 || file.Checksum != crc32.ChecksumIEEE(body.Bytes()) || s.Key == "" {
		return state{}, errors.New("the file is damaged\n  remove it and start the keeper with the same flags: the node keeps its data, and the monitor tells it its role again")
	}
	return s, nil
}
