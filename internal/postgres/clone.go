package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/pgbaton/pgbaton/fsm"
)

// cloneHeadroom is the space that a clone needs beyond the databases: WAL, for the most part.
const cloneHeadroom fsm.Bytes = 128 << 20

// progressPattern matches the progress lines of pg_basebackup and pg_rewind.
var progressPattern = regexp.MustCompile(`^(\d+)/(\d+) kB \(`)

// Progress is told, now and then, how much of a copy is done.
type Progress func(done, total fsm.Bytes)

func (p Progress) onLine(line string) {
	if match := progressPattern.FindStringSubmatch(line); match != nil {
		done, _ := strconv.ParseUint(match[1], 10, 64)
		total, _ := strconv.ParseUint(match[2], 10, 64)
		p(fsm.Bytes(done<<10), fsm.Bytes(total<<10))
	}
}

// Clone stops the server and copies source. What PGDATA held is untouched until
// the copy is whole, and is then moved aside; the node keeps its own settings.
func (s *Server) Clone(ctx context.Context, source Source, progress Progress) error {
	if err := errors.Join(s.Kill(ctx), os.MkdirAll(s.config.PGData, 0o700), s.finishReplacing(), s.dropDrafts()); err != nil {
		return err
	}
	if err := s.checkRoom(ctx, source); err != nil {
		return err
	}
	return s.replace(func(dir string) error {
		// Streaming the WAL would take a second process, which would outlive a killed keeper.
		// The node's slot on the source keeps the WAL until it is fetched.
		err := s.run(ctx, helper{program: "pg_basebackup", onLine: progress.onLine, args: []string{
			"--pgdata", dir, "--dbname", s.helperConninfo(source.Address, "pgbaton-clone"),
			"--wal-method=fetch", "--checkpoint=fast", "--progress", "--no-password", "--no-manifest",
		}})
		if err != nil {
			return err
		}
		return errors.Join(copyOwnFiles(s.ownFilesDir(), dir), writeStandbySignal(dir))
	})
}

func (s *Server) checkRoom(ctx context.Context, source Source) error {
	conn, _, err := s.dialSource(ctx, source)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	answer, err := queryRow(ctx, conn, `SELECT sum(pg_database_size(oid)) FROM pg_database`)
	free, errFree := freeSpace(s.config.PGData)
	if err = errors.Join(err, errFree); err != nil {
		return fmt.Errorf("measuring the room for a clone: %w", err)
	}
	need := fsm.Bytes(answer.number(0)) + cloneHeadroom
	if need > free {
		return fmt.Errorf("a clone of %s needs %s and %s has %s free: nothing was deleted; make room, or move the old data away yourself",
			source.Address, need, s.config.PGData, free)
	}
	s.config.Logger.Info("there is room for a clone", "source", source.Address.String(), "needs", need.String(), "free", free.String())
	return nil
}
