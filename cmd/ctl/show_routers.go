package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

type routerRow struct {
	Formation fsm.FormationName `json:"formation"`
	Address   string            `json:"address"`
	Healthy   bool              `json:"healthy"`
	Revision  fsm.Revision      `json:"revision"`
	Sessions  uint64            `json:"sessions"`
	Waiting   uint64            `json:"waiting"`
	Held      uint64            `json:"held"`
	Moved     uint64            `json:"moved"`
	Failed    uint64            `json:"failed"`
}

func showRoutersCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "routers", Short: "Show the routers that are connected, and their counters"}
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		routers, err := monitors.Routers(cmd.Context(), t.formation)
		if err != nil {
			return err
		}
		var rows []routerRow
		for _, r := range routers {
			rows = append(rows, routerRow{r.Formation, r.Address, r.Healthy, r.Revision, r.Sessions, r.Waiting, r.Held, r.Moved, r.Failed})
		}
		return printList(cmd, rows, []string{"Formation", "Address", "Healthy", "Revision", "Sessions", "Waiting", "Held", "Moved", "Failed"}, routerRow.cells)
	})
}

func (r routerRow) cells() []string {
	cells := []string{string(r.Formation), r.Address, yesOrNo(r.Healthy)}
	for _, number := range []uint64{uint64(r.Revision), r.Sessions, r.Waiting, r.Held, r.Moved, r.Failed} {
		cells = append(cells, fmt.Sprint(number))
	}
	return cells
}
