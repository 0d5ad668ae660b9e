package postgres

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pgbaton/pgbaton/internal/durable"
)

// ownExtensions mark a node's own settings and certificates at the top of PGDATA. ".d" is a directory of them.
var ownExtensions = []string{".conf", ".crt", ".key", ".pem", ".crl", ".d"}

// ownFilesDir is where the node's own files are: PGDATA, unless a rewind has overwritten them.
func (s *Server) ownFilesDir() string {
	if s.Poisoned() {
		return s.statePath(rewindMark)
	}
	return s.config.PGData
}

func copyOwnFiles(from, to string) error {
	names, err := dataEntries(from)
	for _, name := range names {
		if slices.Contains(ownExtensions, filepath.Ext(name)) {
			err = errors.Join(err, copyEntry(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
	return errors.Join(err, durable.SyncDir(to))
}

// copyEntry makes to the same as from, which is a file, a link or a directory.
func copyEntry(from, to string) error {
	info, err := os.Lstat(from)
	if err = errors.Join(err, os.RemoveAll(to)); err != nil {
		return err
	}
	switch {
	case info.IsDir():
		return copyDir(from, to)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		return errors.Join(err, os.Symlink(target, to))
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return durable.WriteFile(to, content)
}

func copyDir(from, to string) error {
	names, err := dataEntries(from)
	err = errors.Join(err, os.Mkdir(to, 0o700))
	for _, name := range names {
		err = errors.Join(err, copyEntry(filepath.Join(from, name), filepath.Join(to, name)))
	}
	return err
}
