package main

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
)

// target holds the flags that say what a command is aimed at.
type target struct {
	monitors []string
	insecure cli.Insecure
	// formation is empty unless the user named one.
	formation fsm.FormationName
}

func newTarget(flags *pflag.FlagSet) *target {
	t := new(target)
	cli.MonitorsVar(flags, &t.monitors)
	t.insecure.Define(flags)
	cli.ParsedVar(flags, &t.formation, "formation", fsm.ParseFormationName, `the formation; without it, show means all of them and other commands mean "default"`)
	return t
}

// onMonitors makes run the body of cmd.
func (t *target) onMonitors(cmd *cobra.Command, run func(*client.Client) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(t.monitors) == 0 {
			return cli.Usagef("--monitor is required (or PGBATON_MONITOR): the HOST:PORT of any monitor")
		}
		log := cli.Logger(cmd)
		if err := t.insecure.Check(log); err != nil {
			return err
		}
		monitors, err := client.New(client.Config{Monitors: t.monitors, Insecure: bool(t.insecure), Actor: actor(), Logger: log})
		if err != nil {
			return cli.Usagef("%w", err)
		}
		return run(monitors)
	}
	return cmd
}

// onFormation is onMonitors for a command on one formation. Unless timeout is zero, it is the default of a --timeout flag.
func (t *target) onFormation(cmd *cobra.Command, timeout time.Duration, run func(operate.Formation) error) *cobra.Command {
	if timeout != 0 {
		cli.TimeoutVar(cmd.Flags(), &timeout, "timeout", "how long to wait before giving up; the monitor carries on")
	}
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		return run(operate.Formation{Monitors: monitors, Name: cmp.Or(t.formation, "default"), Timeout: timeout, Progress: stepPrinter(cmd)})
	})
}

// nodeFlag defines the required --name.
func nodeFlag(cmd *cobra.Command) *fsm.NodeName {
	name := new(fsm.NodeName)
	cli.ParsedVar(cmd.Flags(), name, "name", fsm.ParseNodeName, "the node, as ctl show state lists it")
	cli.Require(cmd, "name")
	return name
}

// actor is who the log says gave a command.
func actor() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
