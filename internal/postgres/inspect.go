package postgres

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
)

// lostAndFound is at the top of many a mounted file system.
const lostAndFound = "lost+found"

// Cluster says which cluster a data directory holds. The zero value means none: the directory is absent or empty.
type Cluster struct {
	SystemID fsm.SystemID
	Major    Major
}

// Exists reports whether there is a cluster at all.
func (c Cluster) Exists() bool { return c.SystemID != 0 }

// Inspect changes nothing. It fails for a directory that holds anything but a cluster.
func Inspect(pgdata string) (Cluster, error) {
	if copied, found := finishedCopy(pgdata); found {
		return readCluster(copied, pgdata)
	}
	names, err := dataEntries(pgdata)
	if err != nil {
		return Cluster{}, fmt.Errorf("cannot read the data directory: %w\n  give --pgdata a directory that this user owns", err)
	}
	if _, err := os.ReadDir(filepath.Join(pgdata, lostAndFound)); errors.Is(err, fs.ErrPermission) {
		return Cluster{}, fmt.Errorf("%s holds a %s that this user cannot read, which would stop every clone and rewind\n"+
			"  give it to this user with chown, or use a directory below the mount point", pgdata, lostAndFound)
	}
	if len(names) == 0 {
		return Cluster{}, nil
	}
	if !slices.Contains(names, "PG_VERSION") {
		return Cluster{}, fmt.Errorf("%s is neither empty nor a PostgreSQL data directory: it holds %q\n  give --pgdata an empty or a new directory", pgdata, names[0])
	}
	return readCluster(pgdata)
}

// Inspect says what the server's data directory holds.
func (s *Server) Inspect() (Cluster, error) { return Inspect(s.config.PGData) }

// dataEntries lists a directory, less what belongs to the file system or to our own copying.
func dataEntries(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); name != lostAndFound && !strings.HasPrefix(name, workPrefix) {
			names = append(names, name)
		}
	}
	return names, err
}

// readCluster takes each file from the first of dirs that has it.
func readCluster(dirs ...string) (Cluster, error) {
	version, errVersion := readFirst(dirs, "PG_VERSION")
	control, errControl := readFirst(dirs, "global/pg_control")
	major, errMajor := strconv.Atoi(strings.TrimSpace(string(version)))
	if len(control) < 8 && errControl == nil {
		errControl = errors.New("global/pg_control is cut short")
	}
	for _, err := range []error{errVersion, errControl, errMajor} {
		if err != nil {
			return Cluster{}, fmt.Errorf("%s is not a whole PostgreSQL data directory: %w\n  move it away, or give --pgdata an empty directory", dirs[len(dirs)-1], err)
		}
	}
	return Cluster{SystemID: fsm.SystemID(binary.NativeEndian.Uint64(control)), Major: Major(major)}, nil
}

func readFirst(dirs []string, name string) (content []byte, err error) {
	for _, dir := range dirs {
		if content, err = os.ReadFile(filepath.Join(dir, name)); err == nil {
			break
		}
	}
	return content, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// namesWithPrefix lists the entries of dir that start with prefix.
func namesWithPrefix(dir, prefix string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			names = append(names, entry.Name())
		}
	}
	return names
}
