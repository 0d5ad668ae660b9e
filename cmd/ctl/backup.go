package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
)

func backupCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "monitor --file FILE", Short: "Save every formation's state and history, for monitor restore"}
	path := cmd.Flags().String("file", "", "the `file` to create")
	cli.Require(cmd, "file")
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		if err := operate.Backup(cmd.Context(), monitors, *path); err != nil {
			return err
		}
		return printResult(cmd, map[string]string{"file": *path}, "the monitors' state is saved in "+*path)
	})
}
