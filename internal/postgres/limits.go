package postgres

import (
	"maps"
	"regexp"
	"slices"
)

var tooLowPattern = regexp.MustCompile(`(max_\w+) = \d+ is a lower setting than on the primary server, where its value was (\d+)`)

// raisedLimits returns arguments that lift the limits which have stopped a start.
// Recovery refuses a max_connections, or the like, below the one that its WAL was
// written under, and as every start is in recovery the server would stay down for good.
func (s *Server) raisedLimits() (args []string) {
	for _, match := range tooLowPattern.FindAllStringSubmatch(s.lastLife(), -1) {
		s.raised[match[1]] = match[2]
	}
	for _, name := range slices.Sorted(maps.Keys(s.raised)) {
		s.config.Logger.Warn("starting with the primary's higher value, which recovery needs", name, s.raised[name])
		args = append(args, "-c", name+"="+s.raised[name])
	}
	return args
}
