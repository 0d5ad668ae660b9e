package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/durable"
)

// Backup saves the monitors' state in a new file, which appears whole or not at all.
func Backup(ctx context.Context, monitors *client.Client, path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and a backup never overwrites\n  give --file a new name", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".pgbaton-backup-*")
	if err != nil {
		return fmt.Errorf("cannot create %s: %w\n  give --file a name in a directory that you can write to", path, cmp.Or(errors.Unwrap(err), err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := monitors.Backup(ctx, file); err != nil {
		return err
	}
	if err := publish(file, path); err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	return nil
}

func publish(file *os.File, path string) error {
	if err := file.Sync(); err != nil {
		return err
	}
	return durable.Rename(file.Name(), path)
}
