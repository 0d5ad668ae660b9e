package monitor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/pause"
)

// outputWait is how long a fence command's children may keep its output open after it has ended.
const outputWait = 100 * time.Millisecond

// A fencer runs the operator's fence command for one formation, for as long as an election waits for it.
type fencer struct {
	reign     *reign
	formation *formation
	// election is the one that the command was started for, until stop is called.
	election fsm.Revision
	cancel   context.CancelFunc
}

func (x *fencer) follow(f fsm.Formation) {
	request, awaited := f.AwaitsFence()
	if x.reign.m.config.FenceCommand == "" || awaited && request.Election == x.election {
		return
	}
	x.stop()
	if awaited {
		ctx, cancel := context.WithCancel(x.reign.life)
		x.election, x.cancel = request.Election, cancel
		x.reign.tasks.Go(func() { x.insist(ctx, request) })
	}
}

func (x *fencer) stop() {
	if x.cancel != nil {
		x.cancel()
	}
	x.election, x.cancel = 0, nil
}

// insist makes sure of the leadership before each run: a leader that has been replaced might stop a node that now serves.
func (x *fencer) insist(ctx context.Context, request fsm.FenceRequest) {
	m, f := x.reign.m, x.formation
	logger := m.config.Logger.With("formation", f.name, "node", request.Node.Name)
	for ; ctx.Err() == nil; pause.For(ctx, retryPause) {
		if m.log.Verify(ctx) != nil {
			continue
		}
		logger.Info("running the fence command")
		err := runFence(ctx, m.config, f.name, request)
		if err == nil {
			f.setFenced(request.Election)
			return
		}
		if ctx.Err() == nil {
			logger.Warn("the fence command failed; it runs again until the node is fenced in some way", "cause", err)
		}
	}
}

func (f *formation) setFenced(election fsm.Revision) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fenced = max(f.fenced, election)
	f.undecided.ring()
}

// runFence passes names in the environment, where they stay text.
func runFence(ctx context.Context, config Config, name fsm.FormationName, request fsm.FenceRequest) error {
	timeout := cmp.Or(config.FenceTimeout, DefaultFenceTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took more than %s", timeout))
	defer cancel()
	var output head
	command := exec.CommandContext(ctx, "/bin/sh", "-c", config.FenceCommand)
	command.Stdout, command.Stderr, command.WaitDelay = &output, &output, outputWait
	command.Env = append(os.Environ(),
		"PGBATON_FENCE_FORMATION="+string(name),
		"PGBATON_FENCE_NODE="+string(request.Node.Name),
		"PGBATON_FENCE_HOST="+request.Node.Address.Host,
		"PGBATON_FENCE_PORT="+strconv.Itoa(int(request.Node.Address.Port)))
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%w; its output: %q", cmp.Or(context.Cause(ctx), err), bytes.TrimSpace(output))
	}
	return nil
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), maxFenceOutputBytes-len(*h))]...)
	return len(data), nil
}
