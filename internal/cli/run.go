// Package cli gives the three programs one way of being run: settings from
// flags, variables and a file, exit statuses, logging and signals. It must
// know nothing of formations, and start no server.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The exit statuses that scripts rely on.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// Main runs a program and exits. The command's context ends at the first
// SIGINT or SIGTERM; a second one kills the process.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, root, os.Args[1:]))
}

// Run executes root once, prints any error, and returns the exit status.
// It adds --config and --log-level, and owns root's PersistentPreRunE.
func Run(ctx context.Context, root *cobra.Command, args []string) int {
	prepare(root)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := settle(cmd)
		started = err == nil
		return err
	}
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	root.PrintErrf("%s: %v\n", root.Name(), err)
	if started && !errors.As(err, new(usageError)) {
		return exitFailed
	}
	root.PrintErrf("  for usage: %s --help\n", cmd.CommandPath())
	return exitUsage
}

type usageError struct{ error }

func (u usageError) Unwrap() error { return u.error }

// Usagef makes an error that ends the program with status 2. It formats as fmt.Errorf does.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func prepare(root *cobra.Command) {
	cobra.EnableCaseInsensitive = true
	root.SilenceErrors, root.SilenceUsage = true, true
	if build, ok := debug.ReadBuildInfo(); ok && root.Version == "" {
		root.Version = build.Main.Version
	}
	root.PersistentFlags().String(configFlag, "", "TOML `file` whose keys are flag names; PGBATON_* variables and flags override it")
	root.PersistentFlags().Var(new(logLevel), logLevelFlag, "least severe messages to log: debug, info, warn or error")
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(canonical(name))
	})
	root.SetFlagErrorFunc(explainFlagError)
	walk(root, func(cmd *cobra.Command) {
		checkArguments(cmd)
		cmd.LocalFlags().VisitAll(relax)
	})
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// checkArguments makes a missing or unknown subcommand, or a stray word, wrong
// usage. Left alone, cobra would print help and report success.
func checkArguments(cmd *cobra.Command) {
	switch {
	case !cmd.Runnable():
		cmd.Args = needSubcommand
		cmd.RunE = needSubcommand
	case cmd.Args == nil:
		cmd.Args = noArguments
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			names = append(names, child.Name())
		}
	}
	if len(args) == 0 {
		return Usagef("%q needs a command: %s", cmd.CommandPath(), strings.Join(names, ", "))
	}
	return Usagef("%q has no command %.80q; %s", cmd.CommandPath(), args[0], suggest(args[0], names))
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if _, isBool := boolWords[strings.ToLower(args[0])]; isBool {
		return Usagef("unexpected argument %q: join a switch to its value, as in --flag=%[1]s", args[0])
	}
	return Usagef("unexpected argument %.80q: this command takes only flags", args[0])
}

func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return fmt.Errorf("%w; %s", err, suggest("--"+unknown.GetSpecifiedName(), names))
}
