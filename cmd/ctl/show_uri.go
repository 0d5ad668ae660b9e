package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/connstring"
)

type uriRow struct {
	Type string `json:"type"`
	Name string `json:"name"`
	URI  string `json:"uri"`
}

func showURICommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "uri", Short: "Show connection strings; with --formation, that formation's alone"}
	driver := connstring.Libpq
	cli.ParsedVar(cmd.Flags(), &driver, "driver", connstring.ParseDriver, "whose spelling to use: libpq, jdbc or npgsql")
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		statuses, err := monitors.Status(cmd.Context(), t.formation, client.At{})
		if err != nil {
			return err
		}
		if t.formation != "" {
			return printOneURI(cmd, t.formation, formationURIs(driver, statuses, nil))
		}
		rows, err := allURIs(cmd.Context(), monitors, driver, statuses)
		if err != nil {
			return err
		}
		return printList(cmd, rows, []string{"Type", "Name", "Connection String"}, func(r uriRow) []string { return []string{r.Type, r.Name, r.URI} })
	})
}

func printOneURI(cmd *cobra.Command, formation fsm.FormationName, rows []uriRow) error {
	if len(rows) == 0 {
		return fmt.Errorf("formation %s has no nodes\n  start one with keeper run", formation)
	}
	return printResult(cmd, rows, rows[0].URI)
}

func allURIs(ctx context.Context, monitors *client.Client, driver connstring.Driver, statuses []fsm.Status) ([]uriRow, error) {
	members, err := monitors.Members(ctx)
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, member := range members {
		addresses = append(addresses, member.Address)
	}
	routers, err := monitors.Routers(ctx, "")
	return append([]uriRow{{"monitor", "monitor", strings.Join(addresses, ",")}}, formationURIs(driver, statuses, routers)...), err
}

// formationURIs gives each formation's row, followed by those of its routers.
func formationURIs(driver connstring.Driver, statuses []fsm.Status, routers []client.Router) (rows []uriRow) {
	for _, s := range statuses {
		if len(s.Nodes) == 0 {
			continue
		}
		nodes := connstring.Target{Database: s.Database}
		for _, node := range s.Nodes {
			nodes.Addresses = append(nodes.Addresses, node.Address.String())
		}
		rows = append(rows, uriRow{"formation", string(s.Formation), driver.Spell(nodes)})
		for _, router := range routers {
			if router.Formation == s.Formation {
				routed := connstring.Target{Addresses: []string{router.Address}, Database: s.Database, Routed: true}
				rows = append(rows, uriRow{"router", string(s.Formation), driver.Spell(routed)})
			}
		}
	}
	return rows
}
