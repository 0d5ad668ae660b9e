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
	Ahead     Relation = "ahead"     // it has all that the upstream has, and more
	Diverged  Relation = "diverged"  // it went on where the upstream's history turned off: rewind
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
	case len(theirs) == 1 && theirs[0].LSN <= ours[0].LSN:
		return Ahead
	}
	return Diverged
}

func shareTimeline(ours, theirs []fsm.Position) bool {
	return slices.ContainsFunc(ours, func(a fsm.Position) bool {
		return slices.ContainsFunc(theirs, func(b fsm.Position) bool { return a.Timeline == b.Timeline })
	})
}

// Compare says how a detached server, whose WAL ends at end, stands to upstream. It acknowledges nothing.
func (s *Server) Compare(ctx context.Context, upstream fsm.Address, end fsm.Position) (Relation, error) {
	ancestors, err := s.readHistory(end.Timeline)
	if err != nil {
		return "", err
	}
	conn, err := s.dial(ctx, upstream, replicationSession)
	if err != nil {
		return "", err
	}
	defer hangUp(conn)
	theirs, err := s.lineageOf(ctx, conn)
	if err != nil {
		return "", fmt.Errorf("reading the history of %s: %w", upstream, err)
	}
	if relation := (lineage{ancestors, end}).relation(theirs); relation != Contained || end == theirs.end {
		return relation, nil
	}
	return s.containedOrOutrun(ctx, conn, end.LSN)
}

func (s *Server) lineageOf(ctx context.Context, conn *pgconn.PgConn) (lineage, error) {
	theirs, err := identify(ctx, conn)
	if err != nil {
		return lineage{}, err
	}
	ours, err := readCluster(s.config.PGData)
	if err == nil && ours.SystemID != theirs.systemID {
		err = fmt.Errorf("it is cluster %d, and this node holds cluster %d", theirs.systemID, ours.SystemID)
	}
	if err != nil || theirs.position.Timeline == 1 {
		return lineage{end: theirs.position}, err
	}
	answer, err := queryRow(ctx, conn, fmt.Sprintf(`TIMELINE_HISTORY %d`, theirs.position.Timeline))
	if err != nil {
		return lineage{}, err
	}
	ancestors, err := parseHistory(answer.text(1))
	return lineage{ancestors, theirs.position}, err
}

// oldestWALSQL turns the name of the oldest segment into the position at which it starts.
const oldestWALSQL = `
SELECT (substr(oldest, 1, 8) || '/0')::pg_lsn + ('x' || substr(oldest, 9))::bit(32)::bigint * pg_size_bytes(current_setting('wal_segment_size'))
FROM (SELECT min(substr(name, 9) COLLATE "C") FROM pg_ls_dir('pg_wal') name WHERE name ~ '^[0-9A-F]{24}$') segments (oldest)`

func (s *Server) containedOrOutrun(ctx context.Context, conn *pgconn.PgConn, end fsm.LSN) (Relation, error) {
	oldest, err := queryRow(ctx, conn, oldestWALSQL)
	if err != nil {
		return "", err
	}
	if end < oldest.lsn(0) {
		return Outrun, nil
	}
	return Contained, nil
}

// Follow has a detached server, whose WAL ends at end and is Contained, stream from settings.Upstream.
func (s *Server) Follow(ctx context.Context, settings Settings, end fsm.Position) error {
	// Replay aims at the latest timeline that it has heard of, and only a restart turns it from one that came to nothing.
	misled := slices.ContainsFunc(s.timelinesIn(historyName), func(t fsm.Timeline) bool { return t > end.Timeline && s.isReal(t) })
	if misled {
		if err := s.Kill(ctx); err != nil {
			return err
		}
	}
	if err := s.forgetTimelinesAbove(end.Timeline); err != nil {
		return err
	}
	if misled {
		return s.Start(ctx, settings)
	}
	return s.Apply(ctx, settings)
}
