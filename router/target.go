package router

import (
	"fmt"
	"slices"
	"strings"
)

// A target is the kind of server that a session asks for.
type target uint8

const (
	targetPrimary target = iota
	targetStandby
	targetPreferStandby
)

const targetSetting = "pgbaton.target"

var targets = map[string]target{"primary": targetPrimary, "standby": targetStandby, "prefer-standby": targetPreferStandby}

// take notes what a start-up parameter means to the router, and returns it as
// the server should see it.
func (s *startup) take(parameter setting) (setting, error) {
	switch parameter.name {
	case "database":
		parameter.value = s.takeDatabase(parameter.value)
	case "replication":
		s.replication = !slices.Contains([]string{"0", "f", "false", "n", "no", "off"}, strings.ToLower(parameter.value))
	case "options":
		for _, option := range parseOptions(parameter.value) {
			if err := s.takeSetting(option); err != nil {
				return parameter, err
			}
		}
	}
	return parameter, s.takeSetting(parameter)
}

func (s *startup) takeDatabase(name string) string {
	at := strings.LastIndexByte(name, '@')
	if t := targets[strings.ToLower(name[at+1:])]; at >= 0 && t != targetPrimary {
		s.target = t
		return name[:at]
	}
	return name
}

func (s *startup) takeSetting(option setting) error {
	if !strings.EqualFold(option.name, targetSetting) {
		return nil
	}
	t, known := targets[strings.ToLower(strings.TrimSpace(option.value))]
	if !known {
		return newFailure(codeInvalidValue, fmt.Sprintf("invalid value for %s: %q", targetSetting, option.value),
			"Use primary, standby or prefer-standby.")
	}
	s.target = t
	return nil
}

// parseOptions returns the settings in the start-up parameter "options", which
// are written -c NAME=VALUE, -cNAME=VALUE or --NAME=VALUE.
func parseOptions(options string) []setting {
	var settings []setting
	previous := ""
	for _, word := range splitOptions(options) {
		assignment := ""
		if previous == "-c" {
			assignment = word
		} else if strings.HasPrefix(word, "-c") || strings.HasPrefix(word, "--") {
			assignment = word[2:]
		}
		if name, value, ok := strings.Cut(assignment, "="); ok {
			settings = append(settings, setting{strings.ReplaceAll(name, "-", "_"), value})
		}
		previous = word
	}
	return settings
}

// splitOptions splits at white space that no backslash protects.
func splitOptions(options string) []string {
	var words []string
	var word []byte
	for i := 0; i <= len(options); i++ {
		switch {
		case i == len(options) || isSpace(options[i]):
			if len(word) > 0 {
				words, word = append(words, string(word)), word[:0]
			}
		case options[i] == '\\' && i+1 < len(options):
			i++
			fallthrough
		default:
			word = append(word, options[i])
		}
	}
	return words
}
