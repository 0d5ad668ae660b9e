package postgres

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
)

const (
	walDir      = "pg_wal"
	placeholder = "# This timeline number was given to a promotion that did not take place.\n"
)

var (
	historyName = regexp.MustCompile(`^([0-9A-F]{8})\.history$`)
	segmentName = regexp.MustCompile(`^([0-9A-F]{8})[0-9A-F]{16}$`)
)

// history lists a timeline's ancestors, oldest first, each with the position at which it was left.
type history []fsm.Position

func parseHistory(content string) (history, error) {
	var ancestors history
	for line := range strings.Lines(content) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(fields[0], "#") {
			continue
		}
		timeline, errTimeline := strconv.ParseUint(fields[0], 10, 32)
		lsn, errLSN := fsm.ParseLSN(append(fields, "")[1])
		if errors.Join(errTimeline, errLSN) != nil {
			return nil, fmt.Errorf("%.80q is not a line of a timeline's history", line)
		}
		ancestors = append(ancestors, fsm.Position{Timeline: fsm.Timeline(timeline), LSN: lsn})
	}
	return ancestors, nil
}

func (s *Server) historyPath(timeline fsm.Timeline) string {
	return s.dataPath(walDir, fmt.Sprintf("%08X.history", uint32(timeline)))
}

// readHistory is empty for the first timeline, and for a placeholder.
func (s *Server) readHistory(timeline fsm.Timeline) (history, error) {
	if timeline == 1 {
		return nil, nil
	}
	content, err := os.ReadFile(s.historyPath(timeline))
	if err != nil {
		return nil, err
	}
	return parseHistory(string(content))
}

// timelinesIn lists the timelines that have a file of the given kind in pg_wal, newest first.
func (s *Server) timelinesIn(kind *regexp.Regexp) (timelines []fsm.Timeline) {
	for _, name := range slices.Backward(namesWithPrefix(s.dataPath(walDir), "")) {
		if match := kind.FindStringSubmatch(name); match != nil {
			number, _ := strconv.ParseUint(match[1], 16, 32)
			timelines = append(timelines, fsm.Timeline(number))
		}
	}
	return slices.Compact(timelines)
}

// isReal tells a timeline that began from a placeholder or a missing file.
func (s *Server) isReal(timeline fsm.Timeline) bool {
	ancestors, _ := s.readHistory(timeline)
	return timeline == 1 || len(ancestors) > 0
}

func (s *Server) heardOfTimelineAbove(reached fsm.Timeline) bool {
	return slices.ContainsFunc(s.timelinesIn(historyName), func(t fsm.Timeline) bool { return t > reached && s.isReal(t) })
}

// forgetUnreachedTimelines keeps a start from aiming at a placeholder, which
// fails, or at a timeline that the node has heard of but has no WAL for.
func (s *Server) forgetUnreachedTimelines() error {
	if reached := s.reachedTimeline(); reached != 0 {
		return s.forgetTimelinesAbove(reached)
	}
	return nil
}

// reachedTimeline is the newest that has both WAL and a history, or zero.
func (s *Server) reachedTimeline() fsm.Timeline {
	for _, timeline := range s.timelinesIn(segmentName) {
		if s.isReal(timeline) {
			return timeline
		}
	}
	return 0
}

// forgetTimelinesAbove removes history files only. An upstream sends the ones that matter again.
func (s *Server) forgetTimelinesAbove(reached fsm.Timeline) (err error) {
	for _, timeline := range s.timelinesIn(historyName) {
		if timeline > reached {
			err = errors.Join(err, removeIfPresent(s.historyPath(timeline)), durable.SyncDir(s.dataPath(walDir)))
		}
	}
	return err
}

// skipTimelines makes next the first number after current with no history file, which is the one that a promotion takes.
func (s *Server) skipTimelines(current, next fsm.Timeline) error {
	err := s.forgetTimelinesAbove(current)
	for timeline := current + 1; timeline < next && err == nil; timeline++ {
		err = durable.WriteFile(s.historyPath(timeline), []byte(placeholder))
	}
	return err
}
