package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/client"
)

var (
	eventHeader = []string{"Revision", "Time", "Formation", "Type", "Description"}
	// A table with no end cannot be measured first.
	eventWidths = []int{8, 23, 12, 19, 11}
)

func showEventsCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "events", Short: "Show what has happened, oldest first"}
	var query client.EventQuery
	cmd.Flags().BoolVar(&query.Follow, "follow", false, "go on printing events until interrupted; with --json, one object to a line")
	cmd.Flags().Uint32Var(&query.Last, "last", 0, "start with the newest `N` events, and not with all")
	return t.onMonitors(cmd, func(monitors *client.Client) error {
		query.Formation = t.formation
		if query.Follow {
			return followEvents(cmd, monitors, query)
		}
		var events []client.Event
		err := monitors.Events(cmd.Context(), query, func(event client.Event) bool {
			events = append(events, event)
			return false
		})
		if err != nil {
			return err
		}
		return printList(cmd, events, eventHeader, eventCells)
	})
}

func followEvents(cmd *cobra.Command, monitors *client.Client, query client.EventQuery) (failure error) {
	show := func(event client.Event) error { return jsonEncoder(cmd).Encode(event) }
	if !wantsJSON(cmd) {
		show = func(event client.Event) error { return printLine(cmd, tableLine(eventWidths, eventCells(event))) }
		failure = cmp.Or(printLine(cmd, tableLine(eventWidths, eventHeader)), printLine(cmd, tableRule(eventWidths)))
	}
	err := monitors.Events(cmd.Context(), query, func(event client.Event) bool {
		failure = show(event)
		return failure != nil
	})
	if cmd.Context().Err() != nil {
		return nil // An interruption is how this command ends.
	}
	return cmp.Or(failure, err)
}

func eventCells(event client.Event) []string {
	description := event.Description
	if event.Actor != "" {
		description += " [by " + event.Actor + "]"
	}
	return []string{fmt.Sprint(event.Revision), event.Time.Local().Format("2006-01-02 15:04:05.000"), string(event.Formation), string(event.Type), description}
}
