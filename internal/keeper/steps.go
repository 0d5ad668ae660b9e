package keeper

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/keeper/plan"
	"github.com/pgbaton/pgbaton/internal/pause"
	"github.com/pgbaton/pgbaton/internal/postgres"
)

const (
	// shutdownPatience is how long a clean shutdown may take before it becomes an immediate one.
	shutdownPatience = 20 * time.Second
	// queryPatience bounds the steps that are a few quick statements.
	queryPatience = 10 * time.Second
	// progressInterval is how often a copy's progress is logged.
	progressInterval = 5 * time.Second
	// checkpointDelay leaves the disk to the writes that waited for a promotion.
	checkpointDelay = 2 * time.Second
)

// job is one run of a step, with all that it needs of the loop's state.
type job struct {
	plan.Step
	cluster  fsm.Cluster
	systemID fsm.SystemID
	copy     []byte

	cancel   context.CancelFunc
	began    time.Time
	progress atomic.Pointer[string]

	// The loop reads these once the job has been sent to it.
	result    plan.Result
	took      time.Duration
	seenAfter request
}

// settledBy reports whether the job has ended, and seen was gathered after that.
func (j *job) settledBy(seen look) bool {
	return j != nil && j.seenAfter != 0 && seen.after >= j.seenAfter
}

func (l *loop) begin(ctx context.Context, step plan.Step) *job {
	j := &job{Step: step, cluster: l.planner.Assignment().Cluster, systemID: l.facts.SystemID, copy: l.copy, began: time.Now()}
	working, cancel := context.WithCancel(ctx)
	j.cancel = cancel
	l.logBegin(j)
	l.tasks.Go(func() {
		defer cancel()
		j.result = l.perform(working, j)
		j.took = time.Since(j.began)
		select {
		case l.ended <- j:
		case <-ctx.Done():
		}
	})
	return j
}

func (k *Keeper) perform(ctx context.Context, j *job) (r plan.Result) {
	switch j.Kind {
	case plan.Remember:
		r.Err = k.store.update(func(s *state) { s.Memory, s.Copy, s.SystemID = j.Memory, string(j.copy), j.systemID })
	case plan.Kill:
		r.Err = k.server.Kill(ctx)
	case plan.Shutdown:
		r.Err = k.shutDown(ctx)
	case plan.Init:
		r.Err = k.server.Init(ctx, j.cluster.Database)
	case plan.Clone:
		r.Err = k.clone(ctx, j)
	case plan.Rewind:
		r.Err = k.server.Rewind(ctx, j.source(), k.progressOf(j))
		r.Untouched = r.Err != nil && !k.server.Poisoned()
	case plan.Configure:
		r.Err = k.configure(ctx, j.Config)
	case plan.Start:
		r.Err = k.server.Start(ctx)
	case plan.StartWritable:
		r.Err = k.server.StartWritable(ctx)
	case plan.Recover:
		r.Verdict, r.Err = k.endTimeline(ctx, j.Timeline)
	case plan.KeepSlots:
		r.Err = k.keepSlots(ctx, j.Config.Peers)
	case plan.Measure:
		r.Position, r.Err = k.server.Measure(ctx)
	case plan.Compare:
		r.Verdict, r.Err = k.compare(ctx, j)
	case plan.Promote:
		r.Err = k.server.Promote(ctx, j.Timeline)
	case plan.Confirm:
		r.Position, r.Err = k.server.Confirm(ctx, quorumOf(j.Config))
	case plan.Checkpoint:
		r.Err = k.server.Checkpoint(ctx)
	default:
		r.Err = fmt.Errorf("this keeper has no step called %q", j.Kind)
	}
	return r
}

func (j *job) source() postgres.Source {
	return postgres.Source{Address: j.Upstream.Address, SystemID: j.cluster.SystemID, Reached: j.Upstream.Position}
}

func (k *Keeper) shutDown(ctx context.Context) error {
	patient, cancel := context.WithTimeout(ctx, shutdownPatience)
	defer cancel()
	if err := k.server.Stop(patient); err == nil || ctx.Err() != nil {
		return err
	}
	k.log.Warn("a clean shutdown is taking too long; stopping PostgreSQL at once", "after", shutdownPatience)
	return k.server.Kill(ctx)
}

func (k *Keeper) endTimeline(ctx context.Context, timeline fsm.Timeline) (plan.Verdict, error) {
	if ended, err := k.server.EndTimeline(ctx, timeline); ended || err != nil {
		return "", err
	}
	return plan.Stranded, nil
}

// clone first looks for the formation's version, which was not known if the nodes started together.
func (k *Keeper) clone(ctx context.Context, j *job) error {
	if need := postgres.Major(j.cluster.MajorVersion); need != k.server.Programs().Major {
		found, err := postgres.FindPrograms(ctx, k.config.BinDir, need)
		if err != nil {
			return err
		}
		k.server.Use(found[0])
	}
	return k.server.Clone(ctx, j.source(), k.progressOf(j))
}

func (k *Keeper) progressOf(j *job) postgres.Progress {
	logged := time.Now()
	return func(done, total fsm.Bytes) {
		text := fmt.Sprintf("%s of %s", done, total)
		j.progress.Store(&text)
		if time.Since(logged) >= progressInterval {
			logged = time.Now()
			k.log.Info("copying", "step", j.Kind, "from", j.Upstream.Name, "done", text)
		}
	}
}

func (k *Keeper) configure(ctx context.Context, c plan.Config) error {
	hosts := slices.Clone(c.Admitted)
	for _, peer := range c.Peers {
		hosts = append(hosts, peer.Address.Host)
	}
	k.server.Admit(hosts)
	return k.server.Configure(ctx, postgres.Settings{Upstream: c.Upstream.Address, Slot: c.Slot, Quorum: quorumOf(c), Hurry: c.Hurry, Hidden: c.Hidden})
}

func quorumOf(c plan.Config) postgres.Quorum {
	quorum := postgres.Quorum{K: c.Sync.K}
	for _, peer := range c.Peers {
		if c.Sync.Members.Has(peer.Name) {
			quorum.Members = append(quorum.Members, peer.Slot)
		}
	}
	return quorum
}

func (k *Keeper) keepSlots(ctx context.Context, peers []fsm.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	slots := make([]fsm.SlotName, len(peers))
	for i, peer := range peers {
		slots[i] = peer.Slot
	}
	return k.server.KeepSlots(ctx, slots)
}

var verdicts = map[postgres.Relation]plan.Verdict{
	postgres.Contained: plan.Contained,
	postgres.Diverged:  plan.Diverged,
	postgres.Unrelated: plan.Stranded,
	postgres.Outrun:    plan.Stranded,
}

func (k *Keeper) compare(ctx context.Context, j *job) (plan.Verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	relation, err := k.server.Compare(ctx, j.source(), j.Position)
	return verdicts[relation], err
}

// checkpointSoon hurries the checkpoint that follows a promotion: until it is done, older versions could not rewind this node.
func (k *Keeper) checkpointSoon(ctx context.Context) {
	if pause.For(ctx, checkpointDelay) {
		if err := k.server.Checkpoint(ctx); err != nil {
			k.log.Debug("no checkpoint after the promotion", "error", err)
		}
	}
}
