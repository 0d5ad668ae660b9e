package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/demo"
)

func init() { labCommands = append(labCommands, demoCommand) }

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "demo", Short: "Watch a switchover and a failover on a throw-away cluster"}
	var options demo.Options
	cmd.Flags().BoolVar(&options.Keep, "keep", false, "leave the cluster up afterwards, and say how to reach and remove it")
	bindirFlag(cmd, &options.PGBindir)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.Story = cmd.OutOrStdout(); wantsJSON(cmd) {
			options.Story = cmd.ErrOrStderr()
		}
		report, err := demo.Run(cmd.Context(), options)
		if err != nil || !wantsJSON(cmd) {
			return err
		}
		return printJSON(cmd, report)
	}
	return cmd
}

func bindirFlag(cmd *cobra.Command, bindir *string) {
	cmd.Flags().StringVar(bindir, "pg-bindir", "", "the `directory` of PostgreSQL's programs; by default, the newest that is installed")
}
