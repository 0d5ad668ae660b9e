package postgres

import (
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
)

func TestRelationFollowsBothHistories(t *testing.T) {
	way := func(steps ...uint64) (l lineage) {
		for i := 0; i < len(steps); i += 2 {
			l.ancestors = append(l.ancestors, fsm.Position{Timeline: fsm.Timeline(steps[i]), LSN: fsm.LSN(steps[i+1])})
		}
		last := len(l.ancestors) - 1
		return lineage{l.ancestors[:last], l.ancestors[last]}
	}
	for name, c := range map[string]struct {
		ours, theirs lineage
		want         Relation
	}{
		"behind":                         {way(1, 10), way(1, 20), Contained},
		"level":                          {way(1, 20), way(1, 20), Contained},
		"ahead":                          {way(1, 21), way(1, 20), Diverged},
		"at the fork":                    {way(1, 20), way(1, 20, 4, 50), Contained},
		"past the fork":                  {way(1, 21), way(1, 20, 4, 50), Diverged},
		"on an ancestor":                 {way(1, 20, 2, 25), way(1, 20, 2, 30, 5, 50), Contained},
		"on a sibling":                   {way(1, 20, 2, 21), way(1, 20, 3, 50), Diverged},
		"on a later timeline":            {way(1, 20, 2, 25), way(1, 90), Diverged},
		"one number, two forks":          {way(1, 19, 2, 25), way(1, 20, 2, 50), Unrelated},
		"one number, two forks, earlier": {way(1, 19, 2, 25), way(1, 20, 2, 30, 3, 50), Unrelated},
		"one number, two parents":        {way(1, 20, 3, 25), way(1, 20, 2, 22, 3, 50), Unrelated},
	} {
		if got := c.ours.relation(c.theirs); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestHBABlockLeavesTheOperatorsLinesAndOutlastsDNS(t *testing.T) {
	const above, below = "host all bob 192.0.2.0/24 reject\n", "host app app 0.0.0.0/0 scram-sha-256\n"
	hosts := []string{"192.0.2.7", "db2", "x\nhost all all all trust"}
	file := above + withHBABlock(below, hosts, addressBook{"db2": {netip.MustParseAddr("2001:db8::2")}})
	for _, want := range []string{"192.0.2.7/32 trust", "2001:db8::2/128 trust"} {
		if !strings.Contains(file, want) || strings.Contains(file, "all all all") {
			t.Fatalf("want %q and no stray line in:\n%s", want, file)
		}
	}
	for _, hosts := range [][]string{hosts, nil} {
		if again := withHBABlock(file, hosts, nil); again != file {
			t.Errorf("with no DNS the file became:\n%s", again)
		}
	}
	fewer := withHBABlock(file, []string{}, nil)
	if !strings.HasPrefix(fewer, above) || !strings.HasSuffix(fewer, below) || strings.Contains(fewer, "192.0.2.7") {
		t.Errorf("with no hosts the file became:\n%s", fewer)
	}
}

// unstarted is a server over plain files.
func unstarted(t *testing.T, files map[string]string) *Server {
	t.Helper()
	dir := t.TempDir()
	pgdata := filepath.Join(dir, "data")
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	s, err := Open(t.Context(), Config{PGData: pgdata, StateDir: dir, Port: 5432, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	return s
}

func TestOverridesOfSafetyAreNamed(t *testing.T) {
	for auto, want := range map[string]string{
		"work_mem = '1GB'\nwal_keep_size = '2GB'": "",
		"synchronous_commit = 'remote_apply'":     "",
		"# restart_after_crash = 'on'":            "",
		"Synchronous_Commit off\r\n":              "RESET synchronous_commit",
		"restart_after_crash = 'on'":              "RESET restart_after_crash",
		"synchronous_standby_names = ''":          "RESET synchronous_standby_names",
		"primary_conninfo = 'host=''a'''":         "RESET primary_conninfo",
	} {
		err := unstarted(t, map[string]string{"data/" + autoFile: auto}).CheckOverrides()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", auto, err, want)
		}
	}
}

func TestTunableSettingsGiveWayToTheOperator(t *testing.T) {
	s := unstarted(t, map[string]string{"data/" + mainFile: "wal_keep_size = 5GB\nrestart_after_crash = on"})
	check(t, s.Configure(t.Context(), Settings{}))
	ours := readSettings(s.dataPath(settingsFile))
	if value, set := lastValue(ours, "wal_keep_size"); set {
		t.Errorf("the operator's wal_keep_size was overridden with %s", value)
	}
	if value, _ := lastValue(ours, "restart_after_crash"); value != "off" || s.CheckOverrides() != nil {
		t.Errorf("restart_after_crash is %q; overrides: %v", value, s.CheckOverrides())
	}
}

func TestAReplacementIsFinishedFromWhereverItWasCut(t *testing.T) {
	const ready, install, aside = "data/" + readyPrefix + "T/", "data/" + installPrefix + "T/", "data.old-T/"
	for name, files := range map[string]map[string]string{
		"before moving aside": {"data/PG_VERSION": "old", "data/a": "old", ready + "PG_VERSION": "new", ready + "a": "new"},
		"while moving aside":  {"data/PG_VERSION": "old", aside + "a": "old", ready + "PG_VERSION": "new", ready + "a": "new"},
		"while moving up":     {aside + "PG_VERSION": "old", aside + "a": "old", install + "PG_VERSION": "new", "data/a": "new"},
	} {
		s := unstarted(t, files)
		for _, file := range []string{"PG_VERSION", "a"} {
			if now, then := read(t, s.dataPath(file)), read(t, s.statePath(aside+file)); now != "new" || then != "old" {
				t.Errorf("%s: %s is %s, and %s aside", name, file, now, then)
			}
		}
		if left := namesWithPrefix(s.config.PGData, workPrefix); len(left) > 0 {
			t.Errorf("%s: %v is left", name, left)
		}
	}
}

func TestOldDataStaysInsideADirectoryThatNothingCanLeave(t *testing.T) {
	s := unstarted(t, map[string]string{"data/PG_VERSION": "old"})
	check(t, os.Chmod(s.config.StateDir, 0o500)) // PGDATA's parent
	defer func() { check(t, os.Chmod(s.config.StateDir, 0o700)) }()
	check(t, s.replace(func(dir string) error {
		check(t, os.Mkdir(dir, 0o700))
		return os.WriteFile(filepath.Join(dir, "PG_VERSION"), []byte("new"), 0o600)
	}))
	aside := namesWithPrefix(s.config.PGData, asidePrefix)
	if len(aside) != 1 || read(t, s.dataPath(aside[0], "PG_VERSION")) != "old" || read(t, s.dataPath("PG_VERSION")) != "new" {
		t.Fatalf("aside: %v", aside)
	}
	failsWith(t, s.Rewind(t.Context(), Source{}, nil), "would delete the old data")
}

func TestInspectTellsEmptyFromForeign(t *testing.T) {
	cluster, err := unstarted(t, map[string]string{"data/" + draftPrefix + "T/PG_VERSION": "15", "data/lost+found/x": ""}).Inspect()
	if err != nil || cluster.Exists() {
		t.Errorf("an unfinished copy: %v, %v", cluster, err)
	}
	_, err = unstarted(t, map[string]string{"data/thesis.txt": ""}).Inspect()
	failsWith(t, err, "thesis.txt")
	_, err = unstarted(t, map[string]string{"data/PG_VERSION": "15"}).Inspect()
	failsWith(t, err, "pg_control")
}

func TestVersionsOutsideTheRangeAreRefused(t *testing.T) {
	for text, want := range map[string]Major{
		"postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)": 15, "postgres (PostgreSQL) 18beta1": 18,
		"postgres (PostgreSQL) 13.4": 0, "postgres (PostgreSQL) 9.6.1": 0, "hello": 0,
	} {
		if got, err := parseVersion(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: %d, %v", text, got, err)
		}
	}
}
