package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/operate"
)

func enableMaintenanceCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "maintenance --name NAME", Short: "Take a standby out of the quorum, and leave its PostgreSQL to you"}
	name := nodeFlag(cmd)
	return t.onFormation(cmd, waitTimeout, func(formation operate.Formation) error {
		if err := formation.EnableMaintenance(cmd.Context(), *name); err != nil {
			return err
		}
		return printResult(cmd, nodeResult{formation.Name, *name, fsm.Maintenance}, string(*name)+" is in maintenance")
	})
}

func disableMaintenanceCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "maintenance --name NAME", Short: "Make a node in maintenance a standby again"}
	name := nodeFlag(cmd)
	return t.onFormation(cmd, waitTimeout, func(formation operate.Formation) error {
		if err := formation.DisableMaintenance(cmd.Context(), *name); err != nil {
			return err
		}
		return printResult(cmd, nodeResult{formation.Name, *name, fsm.Secondary}, string(*name)+" is a caught-up standby again")
	})
}
