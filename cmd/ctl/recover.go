package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/operate"
)

func recoverCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "formation",
		Short: "Give your word that the keepers not heard from know nothing newer than the monitor",
		Long: `After a monitor's log was lost or restored, nothing is decided until every keeper
has been heard, since one of them may know of a later promotion. Use this only
when the missing keepers are gone for good: ctl show state names them.`,
	}
	return t.onFormation(cmd, 0, func(formation operate.Formation) error {
		outcome, err := formation.Monitors.Recover(cmd.Context(), formation.Name)
		if err != nil {
			return err
		}
		return printOutcome(cmd, outcome)
	})
}
