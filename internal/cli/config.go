package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// configVersion is the newest format that the optional key "version" may name.
	configVersion = 1
	versionKey    = "version"
	// maxConfigSize is a hundred times the size of a file that sets every key.
	maxConfigSize = 256 << 10
)

// entry is one key of the file, with its value as it would be typed after the flag.
type entry struct {
	key    string
	values []string
	line   int
}

func readConfig(path string) ([]entry, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the --config file: %w", err)
	}
	entries, err := parseConfig(text)
	if err == nil {
		entries, err = checkVersion(entries)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	return entries, nil
}

// readText returns UTF-8 with Unix line ends, however an editor saved the file.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxConfigSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxConfigSize {
		return "", fmt.Errorf("%s is over %d kB: is it the right file?", path, maxConfigSize>>10)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return beforeValue.ReplaceAllStringFunc(text, func(key string) string { return strings.ReplaceAll(key, "\u00a0", " ") }), nil
}

// beforeValue is where text pasted from a web page has no-break spaces that mean nothing.
var beforeValue = regexp.MustCompile(`(?m)^[^"'\n]*`)

// parseConfig uses go-toml's parser and not its decoder, which forgets the lines.
func parseConfig(text string) (entries []entry, err error) {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	for parser.NextExpression() {
		next, err := parseEntry(&parser, parser.Expression())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", next.line, err)
		}
		if i := indexOf(entries, next.key); i >= 0 {
			return nil, fmt.Errorf("line %d: %.80s is already set on line %d: keep one of them", next.line, next.key, entries[i].line)
		}
		entries = append(entries, next)
	}
	return entries, syntaxError(&parser)
}

func indexOf(entries []entry, key string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.key == key })
}

func parseEntry(parser *unstable.Parser, node *unstable.Node) (parsed entry, err error) {
	var parts []string
	for key := node.Key(); key.Next(); {
		parts = append(parts, string(key.Node().Data))
		parsed.line = parser.Shape(key.Node().Raw).Start.Line
	}
	parsed.key = canonical(strings.Join(parts, "."))
	if node.Kind != unstable.KeyValue {
		return parsed, fmt.Errorf("the file has no sections: remove the heading [%.80s]", parsed.key)
	}
	if parsed.values, err = valuesOf(node.Value()); err != nil {
		return parsed, fmt.Errorf("%.80s: %w", parsed.key, err)
	}
	return parsed, nil
}

func valuesOf(node *unstable.Node) (values []string, err error) {
	if node.Kind != unstable.Array {
		value, err := scalar(node)
		return []string{value}, err
	}
	for item := node.Children(); item.Next(); {
		value, err := scalar(item.Node())
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func scalar(node *unstable.Node) (string, error) {
	if node.Kind == unstable.Array || node.Kind == unstable.InlineTable {
		return "", errors.New("give a string, a number, true, false or a flat list")
	}
	if node.Kind == unstable.Integer {
		number, err := strconv.ParseInt(string(node.Data), 0, 64)
		return strconv.FormatInt(number, 10), err
	}
	return strings.TrimSpace(string(node.Data)), nil
}

func syntaxError(parser *unstable.Parser) error {
	failure, ok := errors.AsType[*unstable.ParserError](parser.Error())
	if !ok {
		return parser.Error()
	}
	line := parser.Shape(parser.Range(failure.Highlight)).Start.Line
	return fmt.Errorf(`line %d: not TOML (%w): write key = "value", in straight quotes, and save as UTF-8`, line, failure)
}

// checkVersion refuses a newer format, and returns the other entries.
func checkVersion(entries []entry) ([]entry, error) {
	i := indexOf(entries, versionKey)
	if i < 0 {
		return entries, nil
	}
	if version := strings.Join(entries[i].values, ","); version != strconv.Itoa(configVersion) {
		return nil, fmt.Errorf("line %d: the file is of version %.20s, and this program reads version %d: upgrade pgbaton", entries[i].line, version, configVersion)
	}
	return slices.Delete(entries, i, i+1), nil
}
