package operate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

// quietLimit is how long a change of primary may stand still before the reason is looked up.
const quietLimit = 2 * time.Second

// follow tells of each event after a revision, up to the one that ends a change of primary, and returns them.
func (f Formation) follow(ctx context.Context, after fsm.Revision) (steps []client.Event, err error) {
	var reading sync.WaitGroup
	defer reading.Wait()
	limited, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	events, ended := make(chan client.Event), make(chan error)
	reading.Go(func() { ended <- f.readChange(limited, after, events) })
	for said := ""; ; {
		select {
		case event := <-events:
			steps = append(steps, event)
			f.Progress(event.Description)
		case <-time.After(quietLimit):
			said = f.explainDelay(limited, said)
		case err := <-ended:
			if err != nil && limited.Err() != nil {
				err = f.gaveUp(ctx, "a new primary")
			}
			return steps, err
		}
	}
}

func (f Formation) readChange(ctx context.Context, after fsm.Revision, events chan<- client.Event) error {
	for {
		err := f.Monitors.Events(ctx, client.EventQuery{Formation: f.Name, After: after, Follow: true}, func(event client.Event) bool {
			after = event.Revision
			events <- event
			return endsChange(event)
		})
		if !errors.Is(err, client.ErrUnreachable) || ctx.Err() != nil {
			return err
		}
	}
}

func endsChange(event client.Event) bool {
	return slices.Contains([]fsm.EventType{fsm.EventPrimaryWritable, fsm.EventSwitchoverAbandoned}, event.Type)
}

// explainDelay tells what is in the way, unless it has just been said, and returns it.
func (f Formation) explainDelay(ctx context.Context, said string) string {
	look, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	status, err := f.status(look)
	reason := strings.Join(status.Diagnosis, "; ")
	if err != nil {
		reason, _, _ = strings.Cut(err.Error(), "\n")
	}
	if reason != "" && reason != said && ctx.Err() == nil {
		f.Progress("waiting: " + reason)
	}
	return reason
}
