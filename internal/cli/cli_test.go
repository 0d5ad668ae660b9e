package cli_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/pgbaton/pgbaton/internal/cli"
)

// program has a flag of every kind, and prints what it was given.
func program() *cobra.Command {
	var (
		monitors []string
		listen   string
		hold     time.Duration
		insecure cli.Insecure
		auth     cli.Auth
	)
	run := &cobra.Command{Use: "run"}
	flags := run.Flags()
	name, port, quorum := flags.String("name", "", "the node's name"), flags.Uint16("pgport", 5432, ""), flags.Bool("replication-quorum", true, "")
	cli.MonitorsVar(flags, &monitors)
	cli.AddressVar(flags, &listen, "router", 0, "")
	cli.HoldTimeoutVar(flags, &hold)
	insecure.Define(flags)
	auth.Define(flags)
	cli.Require(run, "name")
	run.RunE = func(cmd *cobra.Command, _ []string) error {
		fmt.Fprintln(cmd.OutOrStdout(), *name, *port, *quorum, monitors, listen, hold)
		return errors.Join(insecure.Check(cli.Logger(cmd)), auth.Check(cli.Logger(cmd)))
	}
	fail := &cobra.Command{Use: "fail", RunE: func(*cobra.Command, []string) error { return errors.New("it broke") }}
	fail.Flags().String("reason", "", "")
	root := &cobra.Command{Use: "program"}
	root.AddCommand(run, fail)
	return root
}

func run(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	root := program()
	root.SetOut(&out)
	root.SetErr(&errs)
	return cli.Run(t.Context(), root, args), strings.TrimSpace(out.String()), errs.String()
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func asUTF16(text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestFileMeansTheSameHoweverItIsSpelled(t *testing.T) {
	data, err := os.ReadFile("testdata/version1.toml")
	if err != nil {
		t.Fatal(err)
	}
	sample := string(data)
	respell := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	for name, text := range map[string]string{
		"as checked in":         sample,
		"CRLF":                  respell("\n", "\r\n"),
		"CR":                    respell("\n", "\r"),
		"BOM":                   "\ufeff" + sample,
		"UTF-16":                asUTF16(sample),
		"no-break spaces":       respell(" = ", "\u00a0=\u00a0"),
		"upper case":            respell("hold-timeout", "HOLD_TIMEOUT", "90s", "90S", "trust", "Trust", "mon1", "MON1"),
		"unit apart":            respell("90s", "1.5 Minutes"),
		"list as a string":      respell(`["mon1", "[::1]:7401"]`, `" mon1:7400, [::1]:7401, mon1,"`),
		"quoted values":         respell("5433", `"05433"`, "false", `"No"`),
		"no version":            respell("version = 1", ""),
		"another command's key": sample + `reason = "none"`,
	} {
		t.Run(name, func(t *testing.T) {
			status, got, stderr := run(t, "run", "--config", write(t, text))
			if want := "node1 5433 false [mon1:7400 [::1]:7401] :6432 1m30s"; status != 0 || got != want {
				t.Errorf("status %d, got %q, want %q\n%s", status, got, want, stderr)
			}
		})
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("PGBATON_CONFIG", "testdata/version1.toml")
	t.Setenv("PGBATON_NAME", "variable")
	t.Setenv("PGBATON_PGPORT", "1")
	t.Setenv("PGBATON_MONITOR", "::1")
	t.Setenv("PGBATON_ROUTER", "")
	_, got, stderr := run(t, "RUN", "--pgport", "2", "--Hold_Timeout", "1 s")
	if want := "variable 2 false [[::1]:7400] :6432 1s"; got != want {
		t.Errorf("got %q, want %q\n%s", got, want, stderr)
	}
}

func wantUsageError(t *testing.T, want string, args ...string) {
	t.Helper()
	if status, _, stderr := run(t, args...); status != 2 || strings.Count(stderr, want) != 1 {
		t.Errorf("%q: want status 2 and %q once, got %d and:\n%s", args, want, status, stderr)
	}
}

func TestBadFileIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n# note\nhold-timout = '1s'":   `line 3: unknown key "hold-timout"; did you mean "hold-timeout"?`,
		"colour = 1":                     "choose from auth, hold-timeout",
		"name = 'a'\nNAME = 'b'":         "line 2: name is already set on line 1",
		"\n[keeper]":                     "line 2: the file has no sections",
		"\nname = node1":                 "line 2: not TOML",
		"name =":                         "line 1: not TOML",
		"name = 'a":                      "line 1: not TOML",
		"name = ['a', 'b']":              "line 1: name takes one value",
		"monitor = [['a']]":              "line 1: monitor: give a string",
		"hold-timeout = 30":              "with a unit",
		"pgport = 70000":                 "from 0 to 65535",
		"new-key = 1\nversion = 2":       "line 2: the file is of version 2",
		strings.Repeat("# long\n", 1e5):  "is over 256 kB",
		"a=" + strings.Repeat("[", 25e4): "line 1",
	} {
		wantUsageError(t, want, "run", "--config", write(t, text))
	}
}

func TestWrongUsageHasItsOwnStatus(t *testing.T) {
	for args, want := range map[string]string{
		"":                               "needs a command",
		"rnu":                            `did you mean "run"?`,
		"run":                            "--name is required (or PGBATON_NAME)",
		"run --name=":                    "--name is required",
		"run --nam a":                    `did you mean "--name"?`,
		"run --name a stray":             `unexpected argument "stray"`,
		"run --replication-quorum false": "--flag=false",
		"run --name a --auth trust":      "add --insecure",
		"run --name a --insecure":        "add --auth trust",
		"run --auth md5":                 "is not scram-sha-256 or trust",
		"run --hold-timeout -1s":         "above zero",
		"run --monitor http://a:1":       "is not an address",
		"run --monitor a:99999":          "needs a port",
		"run --router localhost":         "needs a port",
		"run --router 6432":              "has no host",
		"run --log-level loud":           "is not debug, info",
		"run --config missing.toml":      "no such file",
	} {
		wantUsageError(t, want, strings.Fields(args)...)
	}
	t.Setenv("PGBATON_INSECURE", "maybe")
	wantUsageError(t, `PGBATON_INSECURE: "maybe" is not true or false`, "run")
}

func TestFailureIsPrintedOnce(t *testing.T) {
	if status, _, stderr := run(t, "fail"); status != 1 || stderr != "program: it broke\n" {
		t.Errorf("status %d, stderr %q", status, stderr)
	}
}

func TestLabSettingsWarnAtTheLogLevel(t *testing.T) {
	for level, want := range map[string]int{"Warning": 2, "error": 0} {
		_, _, stderr := run(t, "run", "--config", "testdata/version1.toml", "--log-level", level)
		if got := strings.Count(stderr, "level=WARN"); got != want {
			t.Errorf("at %s: %d warnings, want %d:\n%s", level, got, want, stderr)
		}
	}
}

func TestHangupReloads(t *testing.T) {
	reloaded := make(chan struct{}, 1)
	defer cli.OnHangup(t.Context(), func() { reloaded <- struct{}{} })()
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	select {
	case <-reloaded:
	case <-time.After(time.Minute):
		t.Fatal("no reload")
	}
}
