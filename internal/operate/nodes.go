package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

// settingPatience is how long the nodes are given to take up a new setting.
const settingPatience = 5 * time.Second

// Wait returns once the formation has settled with at least the given number of nodes.
// Neither the monitor nor the formation has to exist when it starts.
func (f Formation) Wait(ctx context.Context, nodes int) (fsm.Status, error) {
	goal := "a writable primary with every standby caught up"
	if nodes > 1 {
		goal = fmt.Sprintf("%d nodes: %s", nodes, goal)
	}
	return f.await(ctx, 0, goal, func(status fsm.Status) bool { return settled(status) && len(status.Nodes) >= nodes })
}

// Set changes a setting. So that a script's next command finds it in force, it
// gives a sound formation a moment to settle, but the setting stands either way.
func (f Formation) Set(ctx context.Context, setting fsm.Setting) (client.Outcome, error) {
	outcome, err := f.Monitors.Set(ctx, f.Name, setting)
	if err != nil {
		return outcome, err
	}
	ctx, cancel := context.WithTimeout(ctx, settingPatience)
	defer cancel()
	_, _ = f.watch(ctx, outcome.Revision, func(status fsm.Status) bool { return settled(status) || hampered(status) })
	return outcome, nil
}

// Drop takes a node out of the formation, and returns once it is gone.
func (f Formation) Drop(ctx context.Context, name fsm.NodeName) error {
	outcome, err := f.Monitors.DropNode(ctx, f.Name, name)
	if err != nil {
		return err
	}
	_, err = f.await(ctx, outcome.Revision, fmt.Sprintf("%s to leave", name), func(status fsm.Status) bool {
		_, present := find(status, name)
		return !present
	})
	return err
}

// EnableMaintenance returns once no commit waits for the node, and its keeper, if there is one, has let go of it.
func (f Formation) EnableMaintenance(ctx context.Context, name fsm.NodeName) error {
	return f.setMaintenance(ctx, name, true, "go into maintenance", func(node fsm.NodeStatus) bool {
		return reached(node, fsm.Maintenance) || node.Assigned == fsm.Maintenance && !node.Reporting
	})
}

// DisableMaintenance returns once the node is a caught-up standby again.
func (f Formation) DisableMaintenance(ctx context.Context, name fsm.NodeName) error {
	return f.setMaintenance(ctx, name, false, "catch up", func(node fsm.NodeStatus) bool { return reached(node, fsm.Secondary) })
}

func (f Formation) setMaintenance(ctx context.Context, name fsm.NodeName, enabled bool, goal string, done func(fsm.NodeStatus) bool) error {
	outcome, err := f.Monitors.SetMaintenance(ctx, f.Name, name, enabled)
	if err != nil {
		return err
	}
	_, err = f.await(ctx, outcome.Revision, fmt.Sprintf("%s to %s", name, goal), func(status fsm.Status) bool {
		node, _ := find(status, name)
		return done(node)
	})
	return err
}
