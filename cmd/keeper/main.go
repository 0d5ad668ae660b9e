// Keeper runs one PostgreSQL node of a formation, or a router in front of one.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "keeper", Short: "Run one PostgreSQL node of a formation, or a router in front of one"}
	root.AddCommand(runCommand(), routerCommand())
	return root
}
