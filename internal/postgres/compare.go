package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// Relation is how a server's WAL stands to an upstream's.
type Relation string

// The relations.
const (
	Contained Relation = "contained" // it can follow
	Diverged  Relation = "diverged"  // it has WAL that the upstream's history lacks: rewind
	Unrelated Relation = "unrelated" // one timeline number names two histories, which pg_rewind cannot see: clone
	Outrun    Relation = "outrun"    // contained, but the upstream has removed the WAL that comes next: clone
)

// lineage is the end of a server's WAL, with the way that led there.
type lineage struct {
	ancestors history
	end       fsm.Position
}

func (l lineage) path() []fsm.Position { return append(slices.Clone(l.ancestors), l.end) }

// relation walks both paths from the first timeline to where they part.
func (l lineage) relation(upstream lineage) Relation {
	ours, theirs := l.path(), upstream.path()
	for len(ours) > 1 && len(theirs) > 1 && ours[0] == theirs[0] && ours[1].Timeline == theirs[1].Timeline {
		ours, theirs = ours[1:], theirs[1:]
	}
	switch {
	case ours[0].Timeline != theirs[0].Timeline || shareTimeline(ours[1:], theirs[1:]):
		return Unrelated
	case len(ours) == 1 && ours[0].LSN <= theirs[0].LSN:
		return Contained
	}
	return Diverged
}

func shareTimeline(ours, theirs []fsm.Position) bool {
	return slices.ContainsFunc(ours, func(a fsm.Position) bool {
		return slices.ContainsFunc(theirs, func(b fsm.Position) bool { return a.Timeline == b.Timeline })
	})
}

// Compare says how a detached server, whose WAL ends at end, stands to upstream. It acknowledges nothing.
func (s *Server) Compare(ctx context.Context, upstream Source, end fsm.Position) (Relation, error) {
	ancestors, err := s.readHistory(end.Timeline)
	if err != nil {
		return "", err
	}
	conn, reached, err := s.dialSource(ctx, upstream)
	if err != nil {
		return "", err
	}
	defer hangUp(conn)
	theirs, err := lineageOf(ctx, conn, reached)
	if err != nil {
		return "", fmt.Errorf("reading the history of %s: %w", upstream.Address, err)
	}
	if relation := (lineage{ancestors, end}).relation(theirs); relation != Contained || end == theirs.end {
		return relation, nil
	}
	return containedOrOutrun(ctx, conn, end.LSN)
}

func lineageOf(ctx context.Context, conn *pgconn.PgConn, end fsm.Position) (lineage, error) {
	if end.Timeline == 1 {
		return lineage{end: end}, nil
	}
	answer, err := queryRow(ctx, conn, fmt.Sprintf(`TIMELINE_HISTORY %d`, end.Timeline))
	if err != nil {
		return lineage{}, err
	}
	ancestors, err := parseHistory(answer.text(1))
	return lineage{ancestors, end}, err
}

// oldestWALSQL turns the name of the oldest segment into the position at which it starts.
const oldestWALSQL = `
SELECT (substr(oldest, 1, 8) || '/0')::pg_lsn + ('x' || substr(oldest, 9))::bit(32)::bigint * pg_size_bytes(current_setting('wal_segment_size'))
FROM (SELECT min(substr(name, 9) COLLATE "C") FROM pg_ls_dir('pg_wal') name WHERE name ~ '^[0-9A-F]{24}$') segments (oldest)`

func containedOrOutrun(ctx context.Context, conn *pgconn.PgConn, end fsm.LSN) (Relation, error) {
	oldest, err := queryRow(ctx, conn, oldestWALSQL)
	if err != nil {
		return "", err
	}
	if end < oldest.lsn(0) {
		return Outrun, nil
	}
	return Contained, nil
}
