package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	configFlag     = "config"
	variablePrefix = "PGBATON_"
)

// settle fills in the flags that the command line left out, from the
// environment and then from the file. A flag set from either counts as Changed.
func settle(cmd *cobra.Command) error {
	if err := eachFlag(cmd, setFromEnvironment); err != nil {
		return err
	}
	if err := setFromFile(cmd); err != nil {
		return err
	}
	return eachFlag(cmd, checkRequired)
}

func eachFlag(cmd *cobra.Command, visit func(*pflag.Flag) error) error {
	var failures []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if isSetting(flag) {
			failures = append(failures, visit(flag))
		}
	})
	return errors.Join(failures...)
}

// isSetting leaves out --help and --version.
func isSetting(flag *pflag.Flag) bool { return flag.Annotations[cobra.FlagSetByCobraAnnotation] == nil }

func variableName(flag *pflag.Flag) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

func setFromEnvironment(flag *pflag.Flag) error {
	value := strings.TrimSpace(os.Getenv(variableName(flag)))
	if flag.Changed || value == "" {
		return nil
	}
	if err := flag.Value.Set(value); err != nil {
		return fmt.Errorf("variable %s: %w", variableName(flag), err)
	}
	flag.Changed = true
	return nil
}

func setFromFile(cmd *cobra.Command) error {
	path := cmd.Flag(configFlag).Value.String()
	if path == "" {
		return nil
	}
	entries, err := readConfig(path)
	if err != nil {
		return err
	}
	known := keysOf(cmd.Root())
	for _, entry := range entries {
		if err := entry.apply(cmd, known); err != nil {
			return fmt.Errorf("%s, line %d: %w", path, entry.line, err)
		}
	}
	return nil
}

// keysOf lists the flags of every command, so that one file serves a whole program.
func keysOf(root *cobra.Command) (keys []string) {
	walk(root, func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if isSetting(flag) && flag.Name != configFlag {
				keys = append(keys, flag.Name)
			}
		})
	})
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (e entry) apply(cmd *cobra.Command, known []string) error {
	if !slices.Contains(known, e.key) {
		return fmt.Errorf("unknown key %.80q; %s", e.key, suggest(e.key, known))
	}
	flag := cmd.Flags().Lookup(e.key)
	if flag == nil || flag.Changed {
		return nil
	}
	if _, isList := flag.Value.(pflag.SliceValue); !isList && len(e.values) != 1 {
		return fmt.Errorf("%s takes one value, not a list", e.key)
	}
	if err := flag.Value.Set(strings.Join(e.values, ",")); err != nil {
		return fmt.Errorf("%s: %w", e.key, err)
	}
	flag.Changed = true
	return nil
}

// checkRequired honours cobra's MarkFlagRequired, and takes an empty value for a missing one.
func checkRequired(flag *pflag.Flag) error {
	if flag.Annotations[cobra.BashCompOneRequiredFlag] == nil || flag.Changed && flag.Value.String() != "" {
		return nil
	}
	_, meaning := pflag.UnquoteUsage(flag)
	return fmt.Errorf("--%s is required (or %s): %s", flag.Name, variableName(flag), meaning)
}

// Require marks flags of cmd that have to come from somewhere: the command line, a variable or the file.
func Require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // a misspelt name in the program itself
		}
	}
}
