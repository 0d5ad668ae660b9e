package monitor

import (
	"cmp"
	"context"
	"strings"
	"unicode"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

type operatorService struct {
	pb.UnimplementedOperatorServiceServer
	m *Monitor
}

func (o operatorService) run(ctx context.Context, target *pb.Target, choose rule) (*pb.Outcome, error) {
	name, err := parseFormation(target.GetFormation())
	if err != nil {
		return nil, err
	}
	done, err := o.m.command(name, actor(ctx, target), choose)
	revision := done.before.Revision
	if len(done.records) > 0 {
		revision = done.records[len(done.records)-1].Revision
	}
	return &pb.Outcome{
		Before: uint64(done.before.Revision), Revision: uint64(revision), Epoch: uint64(done.before.Reign.Epoch),
		Events: wire.Each(done.records, wire.FromRecord),
	}, err
}

// actor is who the caller says it is, or else its host.
func actor(ctx context.Context, target *pb.Target) string {
	name := strings.Join(strings.FieldsFunc(target.GetActor(), unicode.IsControl), " ")
	return cmp.Or(wire.Text(name[:min(len(name), maxActorBytes)]), callerHost(ctx).String())
}

func (o operatorService) Switchover(ctx context.Context, request *pb.SwitchoverRequest) (*pb.SwitchoverResponse, error) {
	outcome, err := o.run(ctx, request.GetTarget(), func(at moment) ([]fsm.Event, error) {
		if from := request.GetFrom(); from != "" && !strings.EqualFold(from, string(at.formation.Reign.Primary)) {
			return nil, refuse(fsm.NotNow, "cannot switch over from %.80s: it is not the primary", from)
		}
		return fsm.RequestSwitchover(at.formation, at.heard, at.now, fsm.NodeName(request.GetTo()))
	})
	return &pb.SwitchoverResponse{Outcome: outcome}, err
}

func (o operatorService) Failover(ctx context.Context, request *pb.FailoverRequest) (response *pb.FailoverResponse, err error) {
	response = &pb.FailoverResponse{}
	response.Outcome, err = o.run(ctx, request.GetTarget(), func(at moment) (events []fsm.Event, err error) {
		events, response.Risk, err = fsm.RequestFailover(at.formation, at.heard, at.now, request.GetAllowDataLoss())
		if request.GetDryRun() {
			return nil, err
		}
		return events, err
	})
	return response, err
}

func (o operatorService) Set(ctx context.Context, request *pb.SetRequest) (*pb.SetResponse, error) {
	setting := wire.ToSetting(request.GetSetting())
	outcome, err := o.run(ctx, request.GetTarget(), func(at moment) ([]fsm.Event, error) {
		if setting.Node == "" {
			return fsm.SetFormation(at.formation, setting.Key, setting.Value)
		}
		return fsm.SetNode(at.formation, setting.Node, setting.Key, setting.Value)
	})
	return &pb.SetResponse{Outcome: outcome}, err
}

func (o operatorService) DropNode(ctx context.Context, request *pb.DropNodeRequest) (*pb.DropNodeResponse, error) {
	outcome, err := o.run(ctx, request.GetTarget(), func(at moment) ([]fsm.Event, error) {
		return fsm.DropNode(at.formation, fsm.NodeName(request.GetName()))
	})
	return &pb.DropNodeResponse{Outcome: outcome}, err
}

func (o operatorService) SetMaintenance(ctx context.Context, request *pb.SetMaintenanceRequest) (*pb.SetMaintenanceResponse, error) {
	outcome, err := o.run(ctx, request.GetTarget(), func(at moment) ([]fsm.Event, error) {
		if request.GetEnabled() {
			return fsm.EnableMaintenance(at.formation, fsm.NodeName(request.GetName()))
		}
		return fsm.DisableMaintenance(at.formation, fsm.NodeName(request.GetName()))
	})
	return &pb.SetMaintenanceResponse{Outcome: outcome}, err
}

func (o operatorService) Recover(ctx context.Context, request *pb.RecoverRequest) (*pb.RecoverResponse, error) {
	outcome, err := o.run(ctx, request.GetTarget(), func(at moment) ([]fsm.Event, error) {
		return fsm.Recover(at.formation, at.heard, at.now)
	})
	return &pb.RecoverResponse{Outcome: outcome}, err
}
