// Monitor decides which node of each formation is its primary.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "monitor", Short: "Decide which node of each formation is its primary"}
	root.AddCommand(runCommand(), restoreCommand())
	return root
}
