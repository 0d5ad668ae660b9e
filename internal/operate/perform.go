package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

// rejoinPatience is how long a finished change waits for the old primary to be a standby.
const rejoinPatience = 30 * time.Second

// The events with which an operator's command starts a change of primary, or forces one on.
const (
	switchoverRequested fsm.EventType = "SwitchoverRequested"
	primaryLost         fsm.EventType = "PrimaryLost"
	dataLossAllowed     fsm.EventType = "DataLossAllowed"
)

// Change is a finished change of primary.
type Change struct {
	Formation fsm.FormationName `json:"formation"`
	// From is empty if the formation had no primary when the command came.
	From    fsm.NodeName `json:"from"`
	Primary fsm.NodeName `json:"primary"`
	Epoch   fsm.Epoch    `json:"epoch"`
	// Risk says what a forced failover may have lost.
	Risk  string         `json:"risk,omitempty"`
	Steps []client.Event `json:"steps"`
}

// Switchover hands the primary's role to a standby, or to the best one if to is empty.
func (f Formation) Switchover(ctx context.Context, to fsm.NodeName) (Change, error) {
	return f.perform(ctx, to, func() (client.Outcome, error) { return f.Monitors.Switchover(ctx, f.Name, to) })
}

// Failover replaces the primary at once. If commits may be lost, it says which before it acts.
func (f Formation) Failover(ctx context.Context, allowDataLoss bool) (Change, error) {
	var announced, risk string
	change, err := f.perform(ctx, "", func() (outcome client.Outcome, err error) {
		if allowDataLoss {
			if announced, err = f.announceRisk(ctx); err != nil {
				return outcome, err
			}
		}
		// What was announced as safe is not forced, even if it has stopped being safe since.
		outcome, risk, err = f.Monitors.Failover(ctx, f.Name, announced != "")
		return outcome, err
	})
	change.Risk = risk
	return change, err
}

func (f Formation) announceRisk(ctx context.Context) (string, error) {
	risk, err := f.Monitors.FailoverRisk(ctx, f.Name)
	switch {
	case err != nil:
	case risk == "":
		f.Progress("no commit can be lost, so --allow-data-loss is not needed")
	default:
		f.Progress("WARNING: " + risk)
	}
	return risk, err
}

func (f Formation) perform(ctx context.Context, wanted fsm.NodeName, command func() (client.Outcome, error)) (Change, error) {
	start, err := f.send(ctx, command)
	if err != nil {
		return Change{}, err
	}
	steps, err := f.follow(ctx, start)
	if err != nil {
		return Change{}, err
	}
	change := f.changeOf(steps)
	end := steps[len(steps)-1]
	if err := f.judge(change, end, wanted); err != nil {
		return Change{}, err
	}
	f.awaitRejoin(ctx, change.From, end.Revision)
	return change, nil
}

// send returns the revision after which the command's events lie. If the
// leader is lost before it answers, the log tells whether the command arrived.
func (f Formation) send(ctx context.Context, command func() (client.Outcome, error)) (fsm.Revision, error) {
	before, err := f.status(ctx)
	if err != nil {
		return 0, err
	}
	outcome, err := command()
	if !errors.Is(err, client.ErrUnknown) {
		return outcome.Before, err
	}
	var start fsm.Revision
	_ = f.Monitors.Events(ctx, client.EventQuery{Formation: f.Name, After: before.Revision}, func(event client.Event) bool {
		if event.Actor != "" && slices.Contains([]fsm.EventType{switchoverRequested, primaryLost, dataLossAllowed}, event.Type) {
			start, err = event.Revision-1, nil
		}
		return err == nil
	})
	return start, err
}

// details has the fields that are read from any event.
type details struct {
	Node  fsm.NodeName `json:"node"`
	From  fsm.NodeName `json:"from"`
	Epoch fsm.Epoch    `json:"epoch"`
}

func detailsOf(event client.Event) (d details) {
	_ = json.Unmarshal(event.Details, &d) // A field that cannot be read stays empty.
	return d
}

func (f Formation) changeOf(steps []client.Event) Change {
	first, last := steps[0], detailsOf(steps[len(steps)-1])
	change := Change{Formation: f.Name, Primary: last.Node, Epoch: last.Epoch, Steps: steps}
	switch first.Type {
	case switchoverRequested:
		change.From = detailsOf(first).From
	case primaryLost:
		change.From = detailsOf(first).Node
	}
	return change
}

func (f Formation) judge(change Change, end client.Event, wanted fsm.NodeName) error {
	why := "\n  see why: " + f.ctl("show events")
	switch {
	case end.Type == fsm.EventSwitchoverAbandoned:
		return fmt.Errorf("%s\n  try again after: %s", end.Description, f.ctl("wait"))
	case change.Primary == change.From:
		return fmt.Errorf("no standby could take over, so %s is the primary again, and takes writes%s", change.From, why)
	case wanted != "" && !strings.EqualFold(string(wanted), string(change.Primary)):
		return fmt.Errorf("%s could not take over, so %s did, and takes writes%s", wanted, change.Primary, why)
	}
	return nil
}

// awaitRejoin leaves the formation ready for the next switchover, where that needs only a little patience.
func (f Formation) awaitRejoin(ctx context.Context, old fsm.NodeName, from fsm.Revision) {
	ctx, cancel := context.WithTimeout(ctx, min(rejoinPatience, f.Timeout))
	defer cancel()
	status, _ := f.watch(ctx, from, func(status fsm.Status) bool {
		node, _ := find(status, old)
		return settled(status) || status.Changing || !node.Reporting || reached(node, fsm.Secondary) && hampered(status)
	})
	if node, present := find(status, old); reached(node, fsm.Secondary) {
		f.Progress(fmt.Sprintf("%s is back as a standby", old))
	} else if present {
		f.Progress(fmt.Sprintf("%s is not back as a standby yet: %s", old, describe(node)))
	}
}
