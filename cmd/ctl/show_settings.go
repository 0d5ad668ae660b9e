package main

import (
	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

type settingRow struct {
	Formation fsm.FormationName `json:"formation"`
	// Node is empty for a setting of the formation's.
	Node  fsm.NodeName `json:"node"`
	Key   string       `json:"key"`
	Value string       `json:"value"`
}

func showSettingsCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "settings", Short: "Show the settings in force, of formations and their nodes"}
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		statuses, err := monitors.Status(cmd.Context(), t.formation, client.At{})
		if err != nil {
			return err
		}
		var rows []settingRow
		for _, status := range statuses {
			for _, setting := range status.Settings {
				rows = append(rows, settingRow{status.Formation, setting.Node, setting.Key, setting.Value})
			}
		}
		return printList(cmd, rows, []string{"Formation", "Node", "Key", "Value"}, func(r settingRow) []string {
			return []string{string(r.Formation), string(r.Node), r.Key, r.Value}
		})
	})
}
