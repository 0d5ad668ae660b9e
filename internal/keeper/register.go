package keeper

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/pause"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

const (
	// joinPatience is how long a first run waits for a monitor.
	joinPatience  = 30 * time.Second
	registerPause = 200 * time.Millisecond
)

// join registers a node that has no state, with the newest installation that the formation accepts.
// If the keeper dies before it has stored its key, the monitor takes the next one in its place.
func (k *Keeper) join(ctx context.Context, installations []postgres.Programs) (postgres.Programs, error) {
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	key := fsm.NodeKey(rand.Text())
	var refusal error
	for _, programs := range installations {
		err := k.register(ctx, key, programs.Major)
		if k.registered = err == nil; k.registered {
			return programs, k.store.update(func(s *state) {
				s.Formation, s.Name, s.Key, s.SystemID = k.config.Formation, k.config.Name, key, k.cluster.SystemID
			})
		}
		if !client.Refused(err, fsm.NotNow) {
			return postgres.Programs{}, err
		}
		refusal = cmp.Or(refusal, err)
	}
	return postgres.Programs{}, refusal
}

// rejoin registers a node that has state, beside its work and for as long as that takes.
func (k *Keeper) rejoin(ctx context.Context, refused chan<- error) {
	if err := k.register(ctx, k.store.current().Key, k.server.Programs().Major); err != nil && ctx.Err() == nil {
		// A node that was dropped is refused too, and its orders to stop are on their way.
		pause.For(ctx, time.Second)
		refused <- err
	}
}

// register tries until it has an answer that will not pass by itself.
func (k *Keeper) register(ctx context.Context, key fsm.NodeKey, major postgres.Major) error {
	var obstacle error
	for ctx.Err() == nil {
		err := k.monitors.Register(ctx, k.registration(key, major))
		if _, refused := errors.AsType[*fsm.Refusal](err); err == nil || refused && !client.Refused(err, fsm.TryAgain) {
			return err
		}
		if ctx.Err() == nil {
			if obstacle == nil || firstLine(obstacle) != firstLine(err) {
				k.log.Warn("waiting for a monitor to accept this node", "why", firstLine(err))
			}
			obstacle = err
		}
		pause.For(ctx, registerPause)
	}
	if errors.Is(ctx.Err(), context.Canceled) || obstacle == nil {
		return fmt.Errorf("stopped before a monitor had accepted this node: %w", ctx.Err())
	}
	return fmt.Errorf("gave up after %s: %w", joinPatience, obstacle)
}

func (k *Keeper) registration(key fsm.NodeKey, major postgres.Major) fsm.Registration {
	c := &k.config
	return fsm.Registration{
		Formation: c.Formation, FormationID: k.store.current().Memory.Assignment.FormationID, Name: c.Name, Key: key, Address: c.Address,
		CandidatePriority: c.CandidatePriority, ReplicationQuorum: c.ReplicationQuorum, Database: c.Database,
		SystemID: k.cluster.SystemID, MajorVersion: int(major),
	}
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
