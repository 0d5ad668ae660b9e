package postgres

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/internal/durable"
)

// A new cluster is built inside PGDATA, which may be a mount point, in a
// directory whose name says how far the work has come. Each change of name is
// atomic, and from "ready" on the work is finished by whoever finds it.
const (
	workPrefix    = "pgsql_tmp.pgbaton-"       // pg_basebackup leaves out names that start with pgsql_tmp
	draftPrefix   = workPrefix + "unfinished-" // being built: the only thing that is ever deleted
	readyPrefix   = workPrefix + "ready-"      // whole; the old files are moving aside
	installPrefix = workPrefix + "install-"    // the old files are aside; the new ones are moving up
	asidePrefix   = workPrefix + "old-"        // old files that had nowhere else to go
)

// replace has build make a cluster in a directory, and then puts that in the place of what PGDATA holds.
func (s *Server) replace(build func(dir string) error) error {
	if err := errors.Join(os.Chmod(s.config.PGData, 0o700), s.dropDrafts()); err != nil {
		return err
	}
	stamp := time.Now().UTC().Format("20060102T150405.000Z")
	draft := s.dataPath(draftPrefix + stamp)
	if err := build(draft); err != nil {
		return errors.Join(err, s.dropDrafts())
	}
	if err := durable.Rename(draft, s.dataPath(readyPrefix+stamp)); err != nil {
		return err
	}
	return s.finishReplacing()
}

func (s *Server) dropDrafts() error {
	for _, name := range namesWithPrefix(s.config.PGData, draftPrefix) {
		if err := os.RemoveAll(s.dataPath(name)); err != nil {
			return err
		}
	}
	return nil
}

// finishedCopy finds a whole cluster that is not yet in place.
func finishedCopy(pgdata string) (string, bool) {
	for _, prefix := range []string{readyPrefix, installPrefix} {
		if names := namesWithPrefix(pgdata, prefix); len(names) > 0 {
			return filepath.Join(pgdata, names[0]), true
		}
	}
	return "", false
}

func (s *Server) finishReplacing() error {
	copied, found := finishedCopy(s.config.PGData)
	if !found {
		return nil
	}
	if stamp, ready := strings.CutPrefix(filepath.Base(copied), readyPrefix); ready {
		if err := s.moveAside(stamp); err != nil {
			return err
		}
		if err := durable.Rename(copied, s.dataPath(installPrefix+stamp)); err != nil {
			return err
		}
		copied = s.dataPath(installPrefix + stamp)
	}
	if err := errors.Join(moveEntries(copied, s.config.PGData), s.clearRewindMark()); err != nil {
		return err
	}
	if err := os.RemoveAll(copied); err != nil {
		return err
	}
	return durable.SyncDir(s.config.PGData)
}

// moveAside empties PGDATA into a directory beside it, or inside it where a rename cannot reach that.
func (s *Server) moveAside(stamp string) error {
	if names, err := dataEntries(s.config.PGData); err != nil || len(names) == 0 {
		return err
	}
	aside := s.config.PGData + ".old-" + stamp
	err := moveEntries(s.config.PGData, aside)
	if err != nil && (!exists(aside) || os.Remove(aside) == nil) { // nothing could be moved there
		aside = s.dataPath(asidePrefix + stamp)
		err = moveEntries(s.config.PGData, aside)
	}
	if err == nil {
		s.config.Logger.Warn("moved the old data aside; delete it when you no longer need it", "directory", aside)
	}
	return err
}

// moveEntries moves PG_VERSION last, so that what it moves into is no cluster until it is whole.
func moveEntries(from, to string) error {
	names, err := dataEntries(from)
	if err = errors.Join(err, os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	for _, last := range []bool{false, true} {
		for _, name := range names {
			if (name == "PG_VERSION") != last {
				continue
			}
			if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return errors.Join(durable.SyncDir(to), durable.SyncDir(filepath.Dir(to)), durable.SyncDir(from))
}
