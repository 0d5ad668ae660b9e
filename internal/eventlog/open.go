package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	// heartbeatTimeout is the silence after which a leader is replaced. Raft
	// notices within one to three times this, and sends a heartbeat every tenth of it.
	heartbeatTimeout = 250 * time.Millisecond
	// snapshotEntries is how many entries call for a snapshot, and how many are kept behind one.
	snapshotEntries = 1024
	// snapshotCheck is how often the log's length is looked at.
	snapshotCheck = 2 * time.Second
	// snapshotsKept is two so that a damaged snapshot may have one to fall back on.
	snapshotsKept = 2
)

// Config says where a Log lives.
type Config struct {
	Dir  string
	Port *Port
	// Advertise is the HOST:PORT at which other members reach Port.
	Advertise string
	// Joining keeps an empty directory from founding a group of its own.
	Joining bool
	// Changed is called after each change to a formation, and must not block.
	Changed func(fsm.FormationName)
	Logger  *slog.Logger

	// Tests lower these.
	retained, snapshotEntries int
}

// Open resumes the log in a directory, or creates it.
func Open(config Config) (*Log, error) {
	if err := prepareDir(config.Dir); err != nil {
		return nil, err
	}
	l := &Log{config: config}
	l.life, l.fail = context.WithCancelCause(context.Background())
	l.machine = &machine{
		state: emptyState(), retained: cmp.Or(config.retained, maxFormationEvents), changed: config.Changed,
		fail: func(err error) { l.fail(diskError(config.Dir, err)) },
	}
	if err := l.guarded(l.open); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// guarded runs a step that may meet a damaged file, to which bbolt and Raft
// answer with a fault or a panic, and the store by ending its goroutine.
func (l *Log) guarded(step func() error) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				l.fail(damaged(l.config.Dir, fmt.Errorf("%s or a snapshot cannot be read: %v", storeFile, cause)))
			}
		}()
		debug.SetPanicOnFault(true)
		if err := step(); err != nil {
			l.fail(err)
		}
	}()
	<-done
	return l.Err()
}

func (l *Log) open() (err error) {
	if l.store, err = openStore(l.config.Dir, l.fail); err != nil {
		return err
	}
	if err := l.resume(); err != nil {
		return diskError(l.config.Dir, err)
	}
	return nil
}

func (l *Log) resume() error {
	logger := raftLogger(l.life, l.config.Logger)
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(l.config.Dir, snapshotsKept, logger)
	if err != nil {
		return err
	}
	used, err := l.inspect(snapshots)
	if err != nil {
		return err
	}
	l.transport = newTransport(newStreams(l.config.Port, l.address(), l.Leading, l.mistaken), logger, l.replicatesTo, l.store.stalled)
	settings := l.settings()
	settings.Logger = logger
	if !used && !l.config.Joining {
		if err := raft.BootstrapCluster(settings, l.store, l.store, snapshots, l.transport, alone(l.ID(), l.address())); err != nil {
			return err
		}
	}
	return l.start(settings, snapshots)
}

// inspect checks that the identity and the log belong together, and reports whether the log was ever used.
func (l *Log) inspect(snapshots raft.SnapshotStore) (bool, error) {
	id, found, err := readIdentity(l.config.Dir)
	if err != nil {
		return false, err
	}
	term, _ := l.store.GetUint64(currentTermKey) // A new store has no such key.
	last, errLast := l.store.LastIndex()
	kept, errKept := snapshots.List()
	used := last > 0 || len(kept) > 0
	switch {
	case errLast != nil || errKept != nil:
		return false, errors.Join(errLast, errKept)
	case (used || term > 0) && !found:
		return false, fmt.Errorf("%s is missing", identityFile)
	case id.Group != "" && term == 0:
		return false, fmt.Errorf("%s is missing or empty", storeFile)
	case !found || id.Group == "" && !used: // A first start that was cut short begins again.
		id = newIdentity()
		err = errors.Join(id.write(l.config.Dir), l.store.SetUint64(currentTermKey, 0))
	}
	l.identity.Store(&id)
	return used || id.Group != "", errors.Join(err, l.store.readAll(coveredBy(kept), readable))
}

func coveredBy(newestFirst []*raft.SnapshotMeta) uint64 {
	if len(newestFirst) == 0 {
		return 0
	}
	return newestFirst[0].Index
}

// currentTermKey is where Raft keeps its term.
var currentTermKey = []byte("CurrentTerm")

func readable(log *raft.Log) (err error) {
	if log.Type == raft.LogCommand {
		_, err = decodeEntry(log.Data)
	}
	return err
}

func (l *Log) settings() *raft.Config {
	settings := raft.DefaultConfig()
	settings.LocalID = raft.ServerID(l.ID())
	settings.HeartbeatTimeout = heartbeatTimeout + 1 // See hurry.
	settings.ElectionTimeout = heartbeatTimeout + 1
	settings.LeaderLeaseTimeout = heartbeatTimeout
	settings.SnapshotInterval = snapshotCheck
	settings.SnapshotThreshold = uint64(cmp.Or(l.config.snapshotEntries, snapshotEntries))
	settings.TrailingLogs = settings.SnapshotThreshold
	settings.BatchApplyCh = true
	settings.ShutdownOnRemove = false
	settings.NoLegacyTelemetry = true
	return settings
}

func alone(id MemberID, address peerAddress) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(address)}}}
}

func (l *Log) start(settings *raft.Config, snapshots raft.SnapshotStore) error {
	node, err := raft.NewRaft(settings, l.machine, l.store, l.store, snapshots, l.transport)
	if err != nil {
		return err
	}
	l.node.Store(node)
	if l.Group() != "" && len(l.Members()) == 0 {
		return errors.New("the log and its snapshots are empty")
	}
	if !l.Alone() {
		return nil
	}
	if l.Group() == "" {
		if err := l.adopt(GroupID(newID())); err != nil {
			return err
		}
	}
	return hurry(node)
}

// hurry spares the only voter its wait for a leader that cannot exist: Raft
// looks at its timer at once when the timeout is lowered.
func hurry(node *raft.Raft) error {
	settings := node.ReloadableConfig()
	settings.HeartbeatTimeout = heartbeatTimeout
	return node.ReloadConfig(settings)
}

func (l *Log) replicatesTo(term uint64, peer raft.ServerAddress) bool {
	return l.Leading() && l.node.Load().CurrentTerm() == term &&
		slices.ContainsFunc(l.servers(), func(s raft.Server) bool { return s.Address == peer })
}

// mistaken stops a monitor that founded a group where a live one expects a
// member: both groups would give orders to the same keepers.
func (l *Log) mistaken(leader net.Addr) {
	if l.Alone() {
		host, _, _ := net.SplitHostPort(leader.String())
		l.fail(fmt.Errorf("a running group of monitors, led from %s, has a member at %s, and %s is not that member's directory\n"+
			"  to replace the member, empty the directory and run the monitor with --join", host, l.config.Advertise, l.config.Dir))
	}
}
