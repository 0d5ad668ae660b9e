package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// canonical spells a flag or key in lower case, with dashes.
func canonical(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

// relaxed lets a flag of one of pflag's own types take the ordinary spellings
// of its value, and explain a wrong one.
type relaxed struct {
	pflag.Value
	respell func(string) string
	expect  string
}

func (r relaxed) Set(text string) error {
	if r.Value.Set(r.respell(strings.ToLower(strings.TrimSpace(text)))) != nil {
		return fmt.Errorf("%.80q is not %s", text, r.expect)
	}
	return nil
}

func relax(flag *pflag.Flag) {
	switch kind := flag.Value.Type(); kind {
	case "bool":
		flag.Value = relaxed{flag.Value, respellBool, "true or false"}
	case "duration":
		flag.Value = relaxed{flag.Value, respellDuration, "a length of time with a unit, such as 500ms, 30s or 2m"}
	case "uint16":
		flag.Value = relaxed{flag.Value, respellNumber, "a whole number from 0 to 65535"}
	case "int", "int32", "int64":
		flag.Value = relaxed{flag.Value, respellNumber, "a whole number"}
	case "uint", "uint8", "uint32", "uint64":
		flag.Value = relaxed{flag.Value, respellNumber, "a whole number in range, 0 or more"}
	}
}

var boolWords = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func respellBool(text string) string {
	if value, ok := boolWords[text]; ok {
		return strconv.FormatBool(value)
	}
	return text
}

var (
	leadingZeros = regexp.MustCompile(`^([+-]?)0+(\d)`)
	longUnits    = strings.NewReplacer(" ", "",
		"milliseconds", "ms", "millisecond", "ms", "msec", "ms",
		"seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m",
		"hours", "h", "hour", "h")
)

// respellNumber keeps pflag from reading 050 as octal.
func respellNumber(text string) string { return leadingZeros.ReplaceAllString(text, "$1$2") }

func respellDuration(text string) string { return longUnits.Replace(text) }

// ParseDuration reads a length of time as flags do: "1s", "1 s", "2 Minutes".
func ParseDuration(text string) (time.Duration, error) {
	return time.ParseDuration(respellDuration(strings.ToLower(strings.TrimSpace(text))))
}

// maxSuggestionInput bounds the work spent on a word that cannot be a typo.
const maxSuggestionInput = 80

// suggest names the known word nearest to a wrong one, or all of them if none is near.
func suggest(word string, known []string) string {
	word = canonical(word[:min(len(word), maxSuggestionInput)])
	nearest, least := "", len(word)/3+2
	for _, candidate := range known {
		if d := distance(word, candidate); d < least {
			nearest, least = candidate, d
		}
	}
	if nearest == "" {
		return "choose from " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q?", nearest)
}

// distance counts the letters to add, drop or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
