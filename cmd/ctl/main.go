// Ctl shows and steers the formations that a monitor looks after.
package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
)

// labCommands run a cluster of their own. Each adds itself from its file's init.
var labCommands []func() *cobra.Command

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "ctl", Short: "Show and steer pgbaton's formations"}
	root.PersistentFlags().Bool("json", false, "print the result as JSON")
	for _, command := range labCommands {
		root.AddCommand(command())
	}
	return root
}

func wantsJSON(cmd *cobra.Command) bool { return cmd.Flag("json").Value.String() == "true" }

func printJSON[T any](cmd *cobra.Command, result T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
