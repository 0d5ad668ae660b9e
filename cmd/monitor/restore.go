package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func restoreCommand() *cobra.Command {
	var dataDir, file string
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Fill a new data directory from a backup, as the first monitor of a new group",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return restore(cmd, dataDir, file) },
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "directory to fill; it must hold no monitor's state")
	cmd.Flags().StringVar(&file, "file", "", "a backup that ctl backup monitor wrote")
	cli.Require(cmd, "data-dir", "file")
	return cmd
}

func restore(cmd *cobra.Command, dataDir, file string) error {
	backup, err := os.Open(file)
	if err != nil {
		return fmt.Errorf("cannot read the backup: %w\n  give --file one that `ctl backup monitor` wrote", err)
	}
	defer backup.Close()
	formations, err := monitor.Restore(dataDir, backup)
	if err != nil {
		return err
	}
	for _, name := range formations {
		fmt.Fprintln(cmd.OutOrStdout(), "restored formation", name)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Stop the old monitors for good, then: monitor run --data-dir %s\nIt decides nothing for a formation until it has heard all its keepers.\n", dataDir)
	return err
}
