package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
)

// nodeResult is the state that a command has brought a node to.
type nodeResult struct {
	Formation fsm.FormationName `json:"formation"`
	Name      fsm.NodeName      `json:"name"`
	State     fsm.State         `json:"state"`
}

func dropNodeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "node --name NAME", Short: "Remove a node from its formation; its data directory stays"}
	name := nodeFlag(cmd)
	return t.onFormation(cmd, waitTimeout, func(formation operate.Formation) error {
		if err := formation.Drop(cmd.Context(), *name); err != nil {
			return err
		}
		return printResult(cmd, nodeResult{formation.Name, *name, fsm.Dropped}, string(*name)+" is dropped; its data directory is untouched")
	})
}

func dropMonitorCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "monitor --address HOST:PORT", Short: "Remove a monitor from the group"}
	var address string
	cli.AddressVar(cmd.Flags(), &address, "address", cli.MonitorPort, "the monitor to remove, as ctl show monitors lists it")
	cli.Require(cmd, "address")
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		if err := monitors.DropMember(cmd.Context(), address); err != nil {
			return err
		}
		return printResult(cmd, map[string]string{"address": address}, "the monitor at "+address+" is dropped")
	})
}
