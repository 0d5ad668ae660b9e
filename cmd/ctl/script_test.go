package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

const patience = time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ctl": main}) }

// TestScripts runs ctl as a process against real monitors. The keepers are
// puppets; the tests in /test have real ones.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PGBATON_INSECURE", "true")
			env.Setenv("PGBATON_LOG_LEVEL", "error")
			env.Values[stageKey{}] = &stage{stops: map[string]func(){}}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": on((*stage).exits), "until": on((*stage).until), "keys": on((*stage).keys),
			"monitor": on((*stage).monitor), "stop-monitor": on((*stage).stopMonitor), "router": on((*stage).router),
			"formation": on((*stage).formation), "keeper": on((*stage).keeper), "behave": on((*stage).behave),
		},
	})
}

// A stage is what one script has started.
type stage struct {
	*testscript.TestScript
	stops  map[string]func()
	quirks sync.Map
}

type stageKey struct{}

func on(command func(*stage, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		s := ts.Value(stageKey{}).(*stage)
		s.TestScript = ts
		command(s, args)
	}
}

// exits STATUS PROGRAM ARGS... runs a program, and checks its exit status.
func (s *stage) exits(args []string) {
	status, err := 0, s.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	s.Check(err)
	if strconv.Itoa(status) != args[0] {
		_ = s.Exec("ctl", "show", "events")
		s.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// until PATTERN ARGS... runs ctl until its output matches.
func (s *stage) until(args []string) {
	pattern := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(fsm.Heartbeat) {
		if s.Exec("ctl", args[1:]...) == nil && pattern.MatchString(s.ReadFile("stdout")) {
			return
		}
	}
	s.Fatalf("no match for %s", pattern)
}

// keys KEY... checks that the output is a JSON array of objects, each with those keys.
func (s *stage) keys(keys []string) {
	var rows []map[string]json.RawMessage
	s.Check(json.Unmarshal([]byte(s.ReadFile("stdout")), &rows))
	if len(rows) == 0 {
		s.Fatalf("the array is empty")
	}
	for _, row := range rows {
		for _, key := range keys {
			if row[key] == nil {
				s.Fatalf("a row lacks %q", key)
			}
		}
	}
}

// start runs a job until the script ends, or until the returned function is called.
func (s *stage) start(job func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { job(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Defer(stop)
	return stop
}

// monitor NAME [MEMBER] starts or restarts a monitor, and puts its address in $NAME and in $PGBATON_MONITOR.
func (s *stage) monitor(args []string) {
	name := args[0]
	config := monitor.Config{DataDir: s.MkAbs(name), Listen: cmp.Or(s.Getenv(name), "127.0.0.1:0"), Insecure: true}
	for _, member := range args[1:] {
		config.Join = append(config.Join, s.Getenv(member))
	}
	m, err := monitor.Open(context.Background(), config)
	s.Check(err)
	s.stops[name] = s.start(func(ctx context.Context) {
		if err := m.Run(ctx); err != nil {
			panic(err)
		}
	})
	if s.Getenv(name) == "" {
		s.Setenv(name, m.Address())
		s.Setenv("PGBATON_MONITOR", strings.TrimPrefix(s.Getenv("PGBATON_MONITOR")+","+m.Address(), ","))
	}
}

// stop-monitor NAME
func (s *stage) stopMonitor(args []string) { s.stops[args[0]]() }

func (s *stage) client() *client.Client {
	c, err := client.New(client.Config{Monitors: strings.Split(s.Getenv("PGBATON_MONITOR"), ","), Insecure: true, Patience: patience})
	s.Check(err)
	return c
}

// formation NAME... starts puppets that a busy machine does not make look silent, and waits for them.
func (s *stage) formation(names []string) {
	for i, name := range names {
		s.keeper([]string{name})
		s.exits([]string{"0", "ctl", "wait", "--nodes", strconv.Itoa(i + 1)})
	}
	s.exits([]string{"0", "ctl", "set", "formation", "unhealthy-after", "3s"})
}

// keeper NAME [FORMATION HOST DATABASE] starts a puppet. Nothing ever dials its host.
func (s *stage) keeper(args []string) {
	if len(args) == 1 {
		args = append(args, "default", args[0]+".test", "")
	}
	c, r := s.client(), fsm.Registration{
		Name: fsm.NodeName(args[0]), Key: fsm.NodeKey(args[0]), Formation: fsm.FormationName(args[1]), Address: fsm.Address{Host: args[2], Port: 5432},
		Database: args[3], CandidatePriority: 50, ReplicationQuorum: true, MajorVersion: 17,
	}
	s.Check(c.Register(context.Background(), r))
	p := &puppet{name: r.Name, link: c.KeeperLink(r.Formation, r.Key, func() []byte { return nil }), quirks: &s.quirks}
	s.start(p.link.Run)
	s.start(p.run)
}

// behave NAME QUIRK
func (s *stage) behave(args []string) { s.quirks.Store(fsm.NodeName(args[0]), quirk(args[1])) }

// router ADDRESS announces a router of the default formation.
func (s *stage) router(args []string) {
	link := s.client().RouterLink("default", args[0])
	link.Report(client.RouterReport{})
	s.start(link.Run)
}
