package drill

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/pgbaton/pgbaton/internal/lab"
)

// A role is a server's part at the start of a round.
type role string

const (
	primary   role = "the primary"
	standbyA  role = "a standby"
	standbyB  role = "the other standby"
	leader    role = "the leading monitor"
	followerA role = "a monitor"
	followerB role = "the other monitor"
	router    role = "the router"
)

// The primary is listed several times, since its faults have the most to show.
var (
	nodes    = []role{primary, primary, primary, standbyA, standbyB}
	monitors = []role{leader, leader, followerA, followerB}
	servers  = slices.Concat(nodes, nodes, monitors)
	everyone = slices.Concat(nodes, monitors, []role{router})
)

// A fault is one way to break a cluster.
type fault struct {
	text    string
	victims []role
	strike  func(context.Context, aim) error
}

// An aim is what a blow's roles stand for.
type aim struct {
	*drill
	victim, peer *lab.Server
	cast         cast
}

func (a aim) node() *lab.Node {
	return a.Nodes[slices.IndexFunc(a.Nodes, func(n *lab.Node) bool { return n.Server == a.victim })]
}

var faults = []fault{
	{"kill the PostgreSQL of VICTIM", nodes, func(_ context.Context, a aim) error { return ifRunning(a.node().KillPostgres()) }},
	{"kill only the postmaster of VICTIM", nodes, func(_ context.Context, a aim) error { return ifRunning(a.node().KillPostmaster()) }},
	{"kill the keeper of VICTIM", nodes, killProcess},
	{"kill VICTIM", slices.Concat(monitors, []role{router}), killProcess},
	{"send SIGTERM to VICTIM", servers, terminate},
	{"crash the host of VICTIM", servers, func(ctx context.Context, a aim) error { return a.victim.Crash(ctx) }},
	{"cut the power of VICTIM", servers, func(ctx context.Context, a aim) error { return a.victim.Vanish(ctx) }},
	{"cut the power of VICTIM and of the leading monitor", []role{primary}, loseWithLeader},
	{"freeze the host of VICTIM", servers, func(_ context.Context, a aim) error { return a.victim.Host.Freeze() }},
	{"freeze the keeper of VICTIM", nodes, func(_ context.Context, a aim) error { return a.victim.Signal(syscall.SIGSTOP) }},
	{"stall the disk of VICTIM", servers, func(_ context.Context, a aim) error { return a.victim.Host.StallDisk() }},
	{"unplug VICTIM", everyone, func(_ context.Context, a aim) error { return a.victim.Host.Unplug() }},
	{"cut VICTIM from PEER", everyone, func(_ context.Context, a aim) error { return a.victim.Host.CutFrom(a.peer.Host) }},
	{"drop what VICTIM sends to PEER", everyone, func(_ context.Context, a aim) error { return a.victim.Host.Mute(a.peer.Host) }},
	{"cut VICTIM from all nodes", everyone, cutFrom(primary, standbyA, standbyB)},
	{"cut VICTIM from all monitors", everyone, cutFrom(leader, followerA, followerB)},
	{"ask for a switchover", nodes, ask("perform", "switchover")},
	{"ask for a failover", nodes, ask("perform", "failover")},
}

// ifRunning allows for an earlier fault of the round, which may have left nothing to kill.
func ifRunning(err error) error {
	if errors.Is(err, lab.ErrNoPostgres) {
		return nil
	}
	return err
}

func killProcess(ctx context.Context, a aim) error { return a.victim.Kill(ctx) }

func terminate(_ context.Context, a aim) error {
	a.stopping = append(a.stopping, a.victim)
	return a.victim.Signal(syscall.SIGTERM)
}

func loseWithLeader(ctx context.Context, a aim) error {
	return errors.Join(a.cast[leader].Host.Unplug(), a.victim.Vanish(ctx), a.cast[leader].Crash(ctx))
}

func cutFrom(peers ...role) func(context.Context, aim) error {
	return func(_ context.Context, a aim) (err error) {
		for _, peer := range peers {
			err = errors.Join(err, a.victim.Host.CutFrom(a.cast[peer].Host))
		}
		return err
	}
}

// ask runs a command beside the round's other faults. It may well be refused.
func ask(command ...string) func(context.Context, aim) error {
	return func(ctx context.Context, a aim) error {
		a.commands.Go(func() { _, _ = a.TryCtl(ctx, command...) })
		return nil
	}
}
