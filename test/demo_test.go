package test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/internal/demo"
	"github.com/pgbaton/pgbaton/internal/drill"
	"github.com/pgbaton/pgbaton/internal/lab"
)

// A show is a ctl command that makes a cluster of its own, in a directory that nothing else uses.
type show struct {
	*cluster // without a lab
	*exec.Cmd
	dir string
}

func newShow(t *testing.T, args ...string) show {
	t.Parallel()
	s := show{cluster: &cluster{t: t, ctx: t.Context()}, dir: filepath.Join(workshop.Dir, fmt.Sprint(args[0], len(args)))}
	s.must(workshop.Mkdir(s.dir))
	t.Cleanup(func() { _ = os.RemoveAll(s.dir) })
	s.Cmd = exec.CommandContext(t.Context(), filepath.Join(programs(t), "ctl"), args...)
	s.Env = append(os.Environ(), "TMPDIR="+s.dir)
	return s
}

func decode[Report demo.Report | drill.Report](s show) (report Report, story string) {
	s.t.Helper()
	var stderr strings.Builder
	s.Stderr = &stderr
	output, err := s.Output()
	s.must(expect(err == nil, "%v\n%s%s", err, &stderr, output))
	s.must(json.Unmarshal(output, &report))
	return report, stderr.String()
}

// processes lists, by their directories in /proc, those that work in the show's directory.
func (s show) processes() (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, s.dir+"/") {
			found = append(found, filepath.Dir(link))
		}
	}
	return found
}

func (s show) sharedMemory() (files []string) {
	for _, process := range s.processes() {
		maps, _ := os.ReadFile(filepath.Join(process, "maps"))
		files = append(files, regexp.MustCompile(`/dev/shm/\S+`).FindAllString(string(maps), -1)...)
	}
	return files
}

func (s show) leftNothing(memory ...string) error {
	files, err := os.ReadDir(s.dir)
	for _, file := range memory {
		_, statErr := os.Stat(file)
		err = errors.Join(err, expect(errors.Is(statErr, os.ErrNotExist), "%s is left", file))
	}
	return errors.Join(err, expect(len(files) == 0, "%v is left", files), expect(s.processes() == nil, "%v still run", s.processes()))
}

func TestTheDemoLosesNothingAndKeepsItsClusterUntilToldOtherwise(t *testing.T) {
	s := newShow(t, "demo", "--keep", "--json")
	report, story := decode[demo.Report](s)
	if report.Kept == nil || report.Kept.PID <= 1 {
		t.Fatalf("no cluster was kept: %+v", report)
	}
	remove := func() error { return syscall.Kill(report.Kept.PID, syscall.SIGTERM) }
	memory := s.sharedMemory()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, report.Kept.Router)
	if err == nil {
		err = errors.Join(s.answers(session{conn}, "SELECT count(*) > 0 FROM pgbaton_ledger", "t"), conn.Close(ctx))
	}
	s.must(err, remove())
	s.await(func() error { return s.leftNothing(memory...) })

	s.must(report.Err(), says(story, "switchover", "kill -9", "pause", "acknowledged", "failed", "lost", "duplicated", "psql"))
	for _, change := range []demo.Change{report.Switchover, report.Failover} {
		s.must(expect(change.From != change.To && change.Acknowledged > 0 && change.LongestPause > 0, "a change is %+v", change))
	}
	s.must(expect(report.Switchover.Failed == 0, "the switchover failed writes: %v", report.Switchover.Failures))
}

func TestAnInterruptedDemoLeavesNothingBehind(t *testing.T) {
	s := newShow(t, "demo")
	stdout, err := s.StdoutPipe()
	s.must(err, s.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), "Writing"); {
		t.Log(lines.Text())
	}
	memory := s.sharedMemory()
	s.must(s.Process.Signal(os.Interrupt))
	_, _ = io.Copy(io.Discard, stdout)
	s.must(expect(s.Wait() != nil, "an interrupted demo succeeded"), expect(len(memory) > 0, "the demo had started no server"))
	s.must(s.leftNothing(memory...))
}

func TestADrillPassesAndLeavesNothingBehind(t *testing.T) {
	s := newShow(t, "drill", "--seed", "1", "--faults", "8", "--json")
	report, _ := decode[drill.Report](s)
	s.must(expect(report.Passed && report.Faults == 8 && len(report.Routes) == 3, "the report is %+v", report), s.leftNothing())
	for _, route := range report.Routes {
		s.must(expect(route.Acknowledged > 0, "nothing was written by way of %s", route.Route))
	}
}
