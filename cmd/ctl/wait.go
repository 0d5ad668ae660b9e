package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/operate"
)

const waitTimeout = time.Minute

func waitCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "wait", Short: "Wait until there is a writable primary and every other node is a caught-up standby"}
	nodes := cmd.Flags().Int("nodes", 0, "also wait until at least `N` nodes have registered")
	return t.onFormation(cmd, waitTimeout, func(formation operate.Formation) error {
		if *nodes < 0 || *nodes > fsm.MaxNodes {
			return cli.Usagef("--nodes cannot be %d: a formation has up to %d", *nodes, fsm.MaxNodes)
		}
		status, err := formation.Wait(cmd.Context(), *nodes)
		if err != nil {
			return err
		}
		return printResult(cmd, stateRows([]fsm.Status{status}),
			fmt.Sprintf("formation %s is ready: %s is the primary, and commits wait for %s", status.Formation, status.Primary, status.Quorum))
	})
}
