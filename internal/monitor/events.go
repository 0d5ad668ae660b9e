package monitor

import (
	"cmp"
	"slices"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/wire"
	pb "github.com/pgbaton/pgbaton/proto"
)

func (o operatorService) ListEvents(request *pb.ListEventsRequest, stream pb.OperatorService_ListEventsServer) error {
	after, last := fsm.Revision(request.GetAfter()), int(request.GetLast())
	for {
		logged, leading := o.m.logged.wait(), o.m.reign.Load() != nil
		records, err := o.m.recordsAfter(request.GetFormation(), after, last)
		if err != nil && request.GetFollow() && !leading { // It may not have applied its log yet.
			return eventlog.ErrNotLeader
		} else if err != nil {
			return err
		}
		for batch := range slices.Chunk(records, eventsPerMessage) {
			if err := stream.Send(&pb.ListEventsResponse{Events: wire.Each(batch, wire.FromRecord)}); err != nil {
				return err
			}
			after = batch[len(batch)-1].Revision
		}
		if last = 0; !request.GetFollow() {
			return nil
		}
		select {
		case <-logged:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

// recordsAfter merges formations' events by revision. Unless last is zero, it keeps only that many of the newest.
func (m *Monitor) recordsAfter(formation string, after fsm.Revision, last int) (records []fsm.Record, err error) {
	histories, err := m.pick(formation)
	for _, history := range histories {
		records = append(records, history.After(after)...)
	}
	slices.SortFunc(records, func(a, b fsm.Record) int { return cmp.Compare(a.Revision, b.Revision) })
	if last > 0 && len(records) > last {
		records = records[len(records)-last:]
	}
	return records, err
}
