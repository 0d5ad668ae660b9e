package postgres

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

var settingPattern = regexp.MustCompile(`(?m)^[ \t]*([A-Za-z_][\w.]*)[ \t]*=?[ \t]*(?:'((?:[^'\\\n]|\\.|'')*)'|([^\s#]+))`)

// parseSettings reads a settings file well enough to say what it sets.
func parseSettings(content string) (settings []setting) {
	unquote := strings.NewReplacer(`\\`, `\`, `''`, `'`, `\'`, `'`)
	for _, match := range settingPattern.FindAllStringSubmatch(content, -1) {
		settings = append(settings, setting{strings.ToLower(match[1]), unquote.Replace(match[2]) + match[3]})
	}
	return settings
}

func readSettings(path string) []setting {
	content, _ := os.ReadFile(path) // a file that we cannot read, PostgreSQL cannot either
	return parseSettings(string(content))
}

// lastValue is the one that wins.
func lastValue(settings []setting, name string) (string, bool) {
	for _, s := range slices.Backward(settings) {
		if s.name == name {
			return s.value, true
		}
	}
	return "", false
}

func unsetIn(file, settings []setting) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool {
		_, set := lastValue(file, s.name)
		return set
	})
}

// afterInclude returns the settings of postgresql.conf that come after ours.
func afterInclude(main []setting) ([]setting, bool) {
	at := slices.Index(main, setting{"include", settingsFile})
	return main[at+1:], at >= 0
}

// asSafe reports whether an operator's value does all that ours does.
func asSafe(ours setting, theirs string) bool {
	switch strings.ToLower(theirs) {
	case "true", "yes", "1", "remote_apply":
		theirs = "on"
	case "false", "no", "0":
		theirs = "off"
	}
	return strings.EqualFold(ours.value, theirs)
}

// CheckOverrides fails if the operator's files override a setting that safety rests on.
func (s *Server) CheckOverrides() error { return s.checkOverrides(s.fixed(), Settings{}.role()) }

// CheckQuorumOverrides fails if they override one that makes commits wait for the quorum.
func (s *Server) CheckQuorumOverrides() error {
	return s.checkOverrides([]setting{{"synchronous_commit", "on"}}, []setting{{"synchronous_standby_names", ""}})
}

// checkOverrides allows the fixed settings an equal value, and the changing ones none at all.
func (s *Server) checkOverrides(fixed, changing []setting) error {
	main, included := afterInclude(readSettings(s.dataPath(mainFile)))
	if !included {
		main = nil
	}
	auto := readSettings(s.dataPath(autoFile))
	for _, ours := range slices.Concat(changing, fixed) {
		theirs, set := lastValue(slices.Concat(main, auto), ours.name)
		if !set || slices.Contains(fixed, ours) && asSafe(ours, theirs) {
			continue
		}
		if _, altered := lastValue(auto, ours.name); altered {
			return fmt.Errorf("%s overrides %s, which failover rests on: run ALTER SYSTEM RESET %[2]s, or remove its line, and reload", autoFile, ours.name)
		}
		return fmt.Errorf("%s sets %s, which failover rests on, below the line %s: remove it and reload", mainFile, ours.name, includeLine)
	}
	return nil
}
