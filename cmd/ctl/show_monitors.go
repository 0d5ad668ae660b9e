package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/client"
)

func showMonitorsCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "monitors", Short: "Show the monitors, and which of them leads"}
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		members, err := monitors.Members(cmd.Context())
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(members, func(m client.Member) bool { return m.Leader }) {
			cmd.PrintErrln("The monitors have no leader, so nothing is decided, and only a leader knows who answers. Start a majority of them.")
		}
		return printList(cmd, members, []string{"Address", "Leader", "Voter", "Answering"}, func(m client.Member) []string {
			answering := "unknown"
			if m.Answering != nil {
				answering = yesOrNo(*m.Answering)
			}
			return []string{m.Address, yesOrNo(m.Leader), yesOrNo(m.Voter), answering}
		})
	})
}
