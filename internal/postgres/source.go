package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// Source is another node's server, with what must be true of whatever answers at its address.
type Source struct {
	Address  fsm.Address
	SystemID fsm.SystemID
	Reached  fsm.Position
}

// dialSource returns a replication session, and how far the source has come.
func (s *Server) dialSource(ctx context.Context, source Source) (*pgconn.PgConn, fsm.Position, error) {
	conn, err := s.dial(ctx, source.Address, replicationSession)
	if err != nil {
		return nil, fsm.Position{}, err
	}
	found, err := identify(ctx, conn)
	switch {
	case err != nil:
	case found.systemID != source.SystemID:
		err = fmt.Errorf("%s holds cluster %d, not the formation's, %d", source.Address, found.systemID, source.SystemID)
	case !found.position.Reaches(source.Reached):
		err = fmt.Errorf("%s has yet to reach %s", source.Address, source.Reached)
	default:
		return conn, found.position, nil
	}
	hangUp(conn)
	return nil, fsm.Position{}, err
}

// identity is the answer to IDENTIFY_SYSTEM. On a standby the timeline is the one being replayed.
type identity struct {
	systemID fsm.SystemID
	position fsm.Position
}

func identify(ctx context.Context, conn *pgconn.PgConn) (identity, error) {
	answer, err := queryRow(ctx, conn, `IDENTIFY_SYSTEM`)
	if err != nil {
		return identity{}, err
	}
	return identity{fsm.SystemID(answer.number(0)), fsm.Position{Timeline: fsm.Timeline(answer.number(1)), LSN: answer.lsn(2)}}, nil
}

func (s *Server) identifyLocal(ctx context.Context) (identity, error) {
	conn, err := s.dialLocal(ctx, replicationSession)
	if err != nil {
		return identity{}, err
	}
	defer hangUp(conn)
	return identify(ctx, conn)
}
