package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/operate"
)

// performTimeout outlasts the five minutes that a switchover's checkpoint may take.
const performTimeout = 10 * time.Minute

func switchoverCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "switchover", Short: "Hand the primary's role to a standby, after a checkpoint, a drain and a clean shutdown"}
	var to fsm.NodeName
	cli.ParsedVar(cmd.Flags(), &to, "to", fsm.ParseNodeName, "the standby to take over; by default, the best one")
	return t.onFormation(cmd, performTimeout, func(formation operate.Formation) error {
		change, err := formation.Switchover(cmd.Context(), to)
		if err != nil {
			return err
		}
		return printChange(cmd, change)
	})
}

func failoverCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "failover", Short: "Replace the primary at once"}
	force := cmd.Flags().Bool("allow-data-loss", false, "go ahead even if acknowledged commits may be lost, on your word that the missing nodes are down")
	return t.onFormation(cmd, performTimeout, func(formation operate.Formation) error {
		change, err := formation.Failover(cmd.Context(), *force)
		if err != nil {
			return err
		}
		return printChange(cmd, change)
	})
}

func printChange(cmd *cobra.Command, change operate.Change) error {
	return printResult(cmd, change, fmt.Sprintf("%s is the primary of formation %s", change.Primary, change.Formation))
}
