package wire

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pgbaton/pgbaton/fsm"
)

// copyFormat is the version of the copy of a formation that keepers store.
const copyFormat = 1

// maxRevision leaves the log room to count on from a copy.
const maxRevision = 1 << 62

type storedCopy struct {
	Format    int           `json:"format"`
	Formation fsm.Formation `json:"formation"`
}

// FromCopy encodes a formation for its keepers to store. The result is JSON.
func FromCopy(f fsm.Formation) ([]byte, error) { return json.Marshal(storedCopy{copyFormat, f}) }

// ToCopy decodes what a keeper of the named formation hands back. It returns nil if that is nothing.
func ToCopy(name fsm.FormationName, data []byte) (*fsm.Formation, error) {
	if len(data) == 0 {
		return nil, nil
	}
	var stored storedCopy
	err := json.Unmarshal(data, &stored)
	switch f := &stored.Formation; {
	case stored.Format > copyFormat:
		return nil, fmt.Errorf("it has format %d, and this monitor reads up to %d: upgrade the monitor", stored.Format, copyFormat)
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case stored.Format < 1 || f.ID == "" || f.Revision > maxRevision || len(f.Nodes) > fsm.MaxNodes:
		return nil, errors.New("it is damaged")
	case f.Name != name:
		return nil, fmt.Errorf("it is a copy of formation %.80q", f.Name)
	default:
		return f, nil
	}
}
