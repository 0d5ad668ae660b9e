package eventlog

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pgbaton/pgbaton/internal/durable"
)

// MemberID names a data directory, not an address: a monitor that loses its directory is a new member.
type MemberID string

// GroupID names a group of monitors that share one log. A restore founds a new group.
type GroupID string

const (
	identityFile   = "monitor.json"
	memberIDLength = 16
)

// identity is kept apart from the log, so that the loss of either is noticed.
type identity struct {
	Format int      `json:"format"`
	Member MemberID `json:"member"`
	// Group is empty until the monitor has founded or joined one.
	Group GroupID `json:"group,omitempty"`
}

func newID() string { return rand.Text()[:memberIDLength] }

func newIdentity() identity { return identity{Format: format, Member: MemberID(newID())} }

func readIdentity(dir string) (id identity, found bool, err error) {
	data, err := os.ReadFile(filepath.Join(dir, identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return id, false, nil
	} else if err != nil {
		return id, false, err
	}
	if err := json.Unmarshal(data, &id); err != nil {
		return id, false, fmt.Errorf("%s: %w", identityFile, err)
	}
	if err := checkFormat(identityFile, id.Format); err != nil {
		return id, false, err
	}
	if len(id.Member) != memberIDLength {
		return id, false, fmt.Errorf("%s names no member", identityFile)
	}
	return id, true, nil
}

func (id identity) write(dir string) error {
	data, err := json.Marshal(id)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, identityFile), append(data, '\n'))
}

func prepareDir(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "PG_VERSION")); err == nil {
		return fmt.Errorf("%s is a PostgreSQL data directory\n  give the monitor a --data-dir of its own", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return diskError(dir, err)
	}
	return nil
}
