package main

import (
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/cli"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/operate"
)

type stateRow struct {
	Formation         fsm.FormationName `json:"formation"`
	Name              fsm.NodeName      `json:"name"`
	Host              string            `json:"host"`
	Port              uint16            `json:"port"`
	Reported          fsm.State         `json:"reported_state"`
	Assigned          fsm.State         `json:"assigned_state"`
	Timeline          fsm.Timeline      `json:"timeline"`
	LSN               fsm.LSN           `json:"lsn"`
	Healthy           bool              `json:"healthy"`
	Lag               fsm.Bytes         `json:"lag_bytes"`
	CandidatePriority int               `json:"candidate_priority"`
	ReplicationQuorum bool              `json:"replication_quorum"`
	Activity          string            `json:"activity,omitempty"`
	Problem           string            `json:"problem,omitempty"`
	// The rest is the formation's, and the same in each of its rows.
	Revision  fsm.Revision `json:"revision"`
	Epoch     fsm.Epoch    `json:"epoch"`
	Diagnosis []string     `json:"diagnosis,omitempty"`
}

func showStateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "state", Short: "Show each node's state, and whatever is in the way"}
	moment := cmd.Flags().String("at", "", "show the state at a past `moment`: a revision, a time, or an age such as \"5m ago\"")
	return t.onMonitors(cmd, func(monitors *client.Client) (err error) {
		var at client.At
		if *moment != "" {
			if at, err = operate.ParseMoment(*moment, time.Now()); err != nil {
				return cli.Usagef("--at: %w", err)
			}
		}
		statuses, err := monitors.Status(cmd.Context(), t.formation, at)
		if err != nil {
			return err
		}
		return printState(cmd, statuses, *moment == "")
	})
}

func printState(cmd *cobra.Command, statuses []fsm.Status, present bool) error {
	rows := stateRows(statuses)
	if len(rows) == 0 && present {
		cmd.PrintErrln("no node has registered yet: start one with keeper run")
	}
	header := []string{"Formation", "Name", "Host:Port", "Timeline", "LSN", "Lag", "Healthy", "Reported State", "Assigned State"}
	if err := printList(cmd, rows, header, stateRow.cells); err != nil || wantsJSON(cmd) {
		return err
	}
	for _, status := range statuses {
		for _, line := range summary(status, present) {
			if err := printLine(cmd, line); err != nil {
				return err
			}
		}
	}
	return nil
}

func stateRows(statuses []fsm.Status) (rows []stateRow) {
	for _, s := range statuses {
		for _, n := range s.Nodes {
			rows = append(rows, stateRow{
				Formation: s.Formation, Name: n.Name, Host: n.Address.Host, Port: n.Address.Port, Reported: n.Reported, Assigned: n.Assigned,
				Timeline: n.Position.Timeline, LSN: n.Position.LSN, Healthy: n.Healthy, Lag: n.Lag,
				CandidatePriority: n.CandidatePriority, ReplicationQuorum: n.ReplicationQuorum, Activity: n.Activity, Problem: n.Problem,
				Revision: s.Revision, Epoch: s.Epoch, Diagnosis: s.Diagnosis,
			})
		}
	}
	return rows
}

func (r stateRow) cells() []string {
	timeline, lsn, lag := fmt.Sprint(r.Timeline), r.LSN.String(), r.Lag.String()
	if r.Timeline == 0 {
		timeline, lsn, lag = "", "", ""
	}
	address := net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
	return []string{string(r.Formation), string(r.Name), address, timeline, lsn, lag, yesOrNo(r.Healthy), string(r.Reported), string(r.Assigned)}
}

// summary is what follows the table. The log does not hold what keepers were doing, so the past has no remarks.
func summary(s fsm.Status, present bool) []string {
	verdict := "no node takes writes"
	if s.Primary != "" {
		verdict = fmt.Sprintf("%s is the primary, and commits wait for %s", s.Primary, s.Quorum)
	}
	lines := []string{"", fmt.Sprintf("%s, at revision %d: %s", s.Formation, s.Revision, verdict)}
	if !present {
		return lines
	}
	for _, node := range s.Nodes {
		for _, remark := range operate.Remarks(node) {
			lines = append(lines, fmt.Sprintf("  %s: %s", node.Name, remark))
		}
	}
	for _, finding := range s.Diagnosis {
		lines = append(lines, "  "+finding)
	}
	return lines
}
