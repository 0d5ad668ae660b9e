package main

import (
	"errors"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/drill"
)

func init() { labCommands = append(labCommands, drillCommand) }

func drillCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drill", Short: "Run random faults against a throw-away cluster under writes, and print a verdict"}
	var options drill.Options
	cmd.Flags().Uint64Var(&options.Seed, "seed", 0, "the `number` that fixes the faults; by default, a new one")
	cmd.Flags().IntVar(&options.Faults, "faults", 20, "strike `N` faults")
	bindirFlag(cmd, &options.PGBindir)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Faults < 1 || options.Faults > drill.MaxFaults {
			return cli.Usagef("--faults cannot be %d: give a number from 1 to %d", options.Faults, drill.MaxFaults)
		}
		if !cmd.Flags().Changed("seed") {
			options.Seed = uint64(rand.Uint32())
		}
		options.Progress = cmd.ErrOrStderr()
		report, err := drill.Run(cmd.Context(), options)
		if err != nil {
			return err
		}
		return printVerdict(cmd, report)
	}
	return cmd
}

func printVerdict(cmd *cobra.Command, report drill.Report) (err error) {
	if wantsJSON(cmd) {
		err = printJSON(cmd, report)
	} else {
		_, err = cmd.OutOrStdout().Write([]byte("\n" + report.String() + "\n"))
	}
	if err == nil && !report.Passed {
		return errors.New("the drill failed; the cluster's state, events and logs are above")
	}
	return err
}
