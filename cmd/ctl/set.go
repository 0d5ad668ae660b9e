package main

import (
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
)

func setFormationCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "formation KEY VALUE",
		Short: "Set unhealthy-after, demote-timeout, stall-after, drain-timeout, number-sync-standbys or max-data-loss",
	}
	return setCommand(t, cmd, new(fsm.NodeName))
}

func setNodeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "node --name NAME KEY VALUE", Short: "Set candidate-priority or replication-quorum"}
	return setCommand(t, cmd, nodeFlag(cmd))
}

func setCommand(t *target, cmd *cobra.Command, node *fsm.NodeName) *cobra.Command {
	cmd.Args = keyAndValue
	return t.onFormation(cmd, 0, func(formation operate.Formation) error {
		args := cmd.Flags().Args()
		outcome, err := formation.Set(cmd.Context(), fsm.Setting{Node: *node, Key: args[0], Value: strings.Join(args[1:], " ")})
		if client.Refused(err, fsm.Invalid) {
			return cli.Usagef("%w", err)
		} else if err != nil {
			return err
		}
		return printOutcome(cmd, outcome)
	})
}

// keyAndValue lets a unit stand apart, as in: max-data-loss 16 MB.
func keyAndValue(_ *cobra.Command, args []string) error {
	if len(args) == 2 || len(args) == 3 && strings.TrimFunc(args[2], unicode.IsLetter) == "" {
		return nil
	}
	return cli.Usagef("give one KEY and its VALUE; ctl show settings lists them")
}

// printOutcome prints the events that a command logged. The first is the command's own.
func printOutcome(cmd *cobra.Command, outcome client.Outcome) error {
	sentence := "nothing had to change"
	if len(outcome.Events) > 0 {
		sentence = outcome.Events[0].Description
	}
	return printResult(cmd, append([]client.Event{}, outcome.Events...), sentence)
}
