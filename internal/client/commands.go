package client

import (
	"context"

	"google.golang.org/grpc"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

// Outcome is what a command logged. The formation carries it out afterwards:
// follow that with Events after Before, or with Watch from Revision on.
type Outcome struct {
	// Before and Revision are the formation's revisions around the command, equal if there was nothing to do.
	Before, Revision fsm.Revision
	// Epoch is the formation's before the command.
	Epoch  fsm.Epoch
	Events []Event
}

type outcomeResponse interface{ GetOutcome() *pb.Outcome }

type operation func(context.Context, pb.OperatorServiceClient, *pb.Target) (outcomeResponse, error)

func (c *Client) operate(ctx context.Context, formation fsm.FormationName, run operation) (Outcome, error) {
	var o *pb.Outcome
	err := c.command(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err := run(ctx, pb.NewOperatorServiceClient(conn), &pb.Target{Formation: string(formation), Actor: wire.Text(c.config.Actor)})
		o = response.GetOutcome()
		return err
	})
	return Outcome{fsm.Revision(o.GetBefore()), fsm.Revision(o.GetRevision()), fsm.Epoch(o.GetEpoch()), wire.Each(o.GetEvents(), toEvent)}, err
}

// Switchover hands the primary's role to a standby, or to the best one if to is empty.
func (c *Client) Switchover(ctx context.Context, formation fsm.FormationName, to fsm.NodeName) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.Switchover(ctx, &pb.SwitchoverRequest{Target: target, To: string(to)})
	})
}

// HandOver is a switchover to the best standby that is refused unless from is the primary.
func (c *Client) HandOver(ctx context.Context, formation fsm.FormationName, from fsm.NodeName) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.Switchover(ctx, &pb.SwitchoverRequest{Target: target, From: string(from)})
	})
}

// Failover replaces the primary at once. Risk says what may be lost, and is empty if nothing can be.
func (c *Client) Failover(ctx context.Context, formation fsm.FormationName, allowDataLoss bool) (outcome Outcome, risk string, err error) {
	return c.failover(ctx, formation, allowDataLoss, false)
}

// FailoverRisk says what a Failover that allows data loss would risk now. It changes nothing.
func (c *Client) FailoverRisk(ctx context.Context, formation fsm.FormationName) (string, error) {
	_, risk, err := c.failover(ctx, formation, true, true)
	return risk, err
}

func (c *Client) failover(ctx context.Context, formation fsm.FormationName, allowDataLoss, dryRun bool) (outcome Outcome, risk string, err error) {
	outcome, err = c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		response, err := api.Failover(ctx, &pb.FailoverRequest{Target: target, AllowDataLoss: allowDataLoss, DryRun: dryRun})
		risk = response.GetRisk()
		return response, err
	})
	return outcome, risk, err
}

// Set changes a setting of a node's, or of the formation's if it names no node.
func (c *Client) Set(ctx context.Context, formation fsm.FormationName, setting fsm.Setting) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.Set(ctx, &pb.SetRequest{Target: target, Setting: wire.FromSetting(setting)})
	})
}

// DropNode takes a node out of its formation for good.
func (c *Client) DropNode(ctx context.Context, formation fsm.FormationName, name fsm.NodeName) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.DropNode(ctx, &pb.DropNodeRequest{Target: target, Name: string(name)})
	})
}

// SetMaintenance leaves a standby to the operator, or brings it back.
func (c *Client) SetMaintenance(ctx context.Context, formation fsm.FormationName, name fsm.NodeName, enabled bool) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.SetMaintenance(ctx, &pb.SetMaintenanceRequest{Target: target, Name: string(name), Enabled: enabled})
	})
}

// Recover gives the operator's word that the keepers not heard from know nothing newer than the log.
func (c *Client) Recover(ctx context.Context, formation fsm.FormationName) (Outcome, error) {
	return c.operate(ctx, formation, func(ctx context.Context, api pb.OperatorServiceClient, target *pb.Target) (outcomeResponse, error) {
		return api.Recover(ctx, &pb.RecoverRequest{Target: target})
	})
}
