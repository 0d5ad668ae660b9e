// Ctl shows and steers the formations that a monitor looks after.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
)

// labCommands run a cluster of their own. Each adds itself from its file's init.
var labCommands []func() *cobra.Command

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "ctl", Short: "Show and steer pgbaton's formations"}
	root.PersistentFlags().Bool("json", false, "print the result as JSON")
	t := newTarget(root.PersistentFlags())
	root.AddCommand(
		group("show", "Show formations, their history, and the monitors and routers",
			showStateCommand(t), showURICommand(t), showEventsCommand(t), showSettingsCommand(t), showMonitorsCommand(t), showRoutersCommand(t)),
		group("perform", "Change the primary", switchoverCommand(t), failoverCommand(t)),
		waitCommand(t),
		group("set", "Change a setting", setFormationCommand(t), setNodeCommand(t)),
		group("drop", "Remove a node or a monitor for good", dropNodeCommand(t), dropMonitorCommand(t)),
		group("enable", "Take a standby out of service", enableMaintenanceCommand(t)),
		group("disable", "Bring a standby back into service", disableMaintenanceCommand(t)),
		group("backup", "Save the monitors' state", backupCommand(t)),
		group("recover", "Resume decisions after a monitor's log was lost or restored", recoverCommand(t)),
	)
	for _, command := range labCommands {
		root.AddCommand(command())
	}
	return root
}

func group(verb, summary string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: verb, Short: summary}
	parent.AddCommand(commands...)
	return parent
}
