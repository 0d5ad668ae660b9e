package main

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
)

const patience = 60 * time.Second

// TestMain lets the test binary stand in for the program, so that signals and exit statuses are real.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_MONITOR") != "" {
		main()
	}
	os.Exit(m.Run())
}

func command(t testing.TB, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), "BE_THE_MONITOR=1")
	return cmd
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type process struct {
	*exec.Cmd
	*client.Client
	address string
	log     *bufio.Scanner
}

func run(t testing.TB, dir string, args ...string) process {
	t.Helper()
	p := process{Cmd: command(t, append([]string{"run", "--insecure", "--listen=127.0.0.1:0", "--data-dir", dir}, args...)...)}
	stderr, err := p.StderrPipe()
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() })
	p.log = bufio.NewScanner(stderr)
	p.address = p.logs(t, `advertise=(\S+)`)[0]
	p.Client, err = client.New(client.Config{Monitors: []string{p.address}, Insecure: true, Patience: patience})
	must(t, err)
	return p
}

// logs waits for a line, and returns what the pattern's groups matched.
func (p process) logs(t testing.TB, pattern string) []string {
	t.Helper()
	var seen []string
	for p.log.Scan() {
		seen = append(seen, p.log.Text())
		if regexp.MustCompile(pattern).MatchString(p.log.Text()) {
			return regexp.MustCompile(pattern).FindStringSubmatch(p.log.Text())[1:]
		}
	}
	t.Fatalf("the monitor ended without logging %s:\n%s", pattern, strings.Join(seen, "\n"))
	return nil
}

func (p process) register(t testing.TB) {
	must(t, p.Register(t.Context(), fsm.Registration{Formation: "default", Name: "a", Key: "key", Address: fsm.Address{Host: "127.0.0.1", Port: 1}}))
}

func (p process) history(t *testing.T) (all []client.Event) {
	must(t, p.Events(t.Context(), client.EventQuery{}, func(e client.Event) bool { all = append(all, e); return false }))
	return all
}

func TestAKilledMonitorComesBackWithItsHistory(t *testing.T) {
	dir := t.TempDir()
	p := run(t, dir)
	p.register(t)
	before := p.history(t)
	must(t, p.Process.Kill())
	if after := run(t, dir).history(t); len(before) == 0 || !reflect.DeepEqual(before, after) {
		t.Fatalf("the history was %v\nand is %v", before, after)
	}
}

func TestAMonitorWithARouterOutlivesHangupAndEndsOnTerm(t *testing.T) {
	p := run(t, t.TempDir(), "--router=127.0.0.1:0", "--formation=Shop")
	must(t, p.Process.Signal(syscall.SIGHUP))
	p.logs(t, "SIGHUP")
	for listed := false; !listed; {
		routers, err := p.Routers(t.Context(), "")
		must(t, err)
		listed = len(routers) == 1 && routers[0].Formation == "shop"
	}
	must(t, p.Process.Signal(syscall.SIGTERM))
	must(t, p.Wait())
}

func TestABackupIsRestoredIntoANewDirectory(t *testing.T) {
	p, file, dir := run(t, t.TempDir()), filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "new")
	p.register(t)
	var backup bytes.Buffer
	must(t, p.Backup(t.Context(), &backup))
	must(t, os.WriteFile(file, backup.Bytes(), 0o600))
	must(t, command(t, "restore", "--data-dir", dir, "--file", file).Run())
	before, after := p.history(t), run(t, dir).history(t)
	if last := len(after) - 1; !reflect.DeepEqual(before, after[:last]) || after[last].Type != "MonitorRestored" {
		t.Fatalf("the history was %v\nand is %v", before, after)
	}
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	const usable = "run --insecure --listen=127.0.0.1:0 "
	for _, c := range []struct {
		args, want string
		status     int
	}{
		{"run --listen=127.0.0.1:0", "add --insecure", 2},
		{usable + "--join=a/b", "not an address", 2},
		{usable + "--router=127.0.0.1:0 --auth=scram-sha-256", "--auth trust", 2},
		{usable + "--advertise=0.0.0.0:7400", "give --advertise", 1},
		{usable + "--router=" + taken.Addr().String(), "router's port", 1},
		{"run --insecure --listen=" + taken.Addr().String(), "the port is taken", 1},
		{"restore --file=main.go", "not a whole backup", 1},
		{"restore --file=missing", "cannot read the backup", 1},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		cmd := command(t, append(strings.Fields(c.args), "--data-dir", dir)...)
		output, _ := cmd.CombinedOutput()
		if _, err := os.Stat(dir); err == nil || cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(output), c.want) {
			t.Errorf("monitor %s: status %d, directory: %v\n%s", c.args, cmd.ProcessState.ExitCode(), err, output)
		}
	}
}
