package postgres

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Major is a major version of PostgreSQL.
type Major int

const (
	oldestMajor Major = 14
	newestMajor Major = 18
)

var (
	neededPrograms = []string{"postgres", "initdb", "pg_basebackup", "pg_rewind"}
	versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
	usualPlaces    = []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/lib/postgresql[0-9]*/bin", "/usr/libexec/postgresql*",
		"/usr/local/pgsql/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin", "/opt/conda/bin",
	}
)

// Programs is one installation of PostgreSQL's server programs.
type Programs struct {
	Dir   string
	Major Major
}

func (p Programs) path(name string) string { return filepath.Join(p.Dir, name) }

// FindPrograms returns the installation in bindir, or else this host's, one for
// each version and the newest first. Unless need is zero, only that version will do.
func FindPrograms(ctx context.Context, bindir string, need Major) ([]Programs, error) {
	if bindir != "" {
		programs, err := programsNamed(ctx, bindir, need)
		return []Programs{programs}, err
	}
	var found []Programs
	for _, dir := range likelyDirs(ctx) {
		if programs, err := programsIn(ctx, dir); err == nil && (need == 0 || programs.Major == need) {
			found = append(found, programs)
		}
	}
	if len(found) == 0 {
		wanted := fmt.Sprintf("%d to %d", oldestMajor, newestMajor)
		if need != 0 {
			wanted = fmt.Sprintf("%d, which the data needs,", need)
		}
		return nil, fmt.Errorf("found no server programs of PostgreSQL %s in PATH or the usual places\n"+
			"  install them (the package postgresql or postgresql-server), or name their directory with --pg-bindir", wanted)
	}
	slices.SortStableFunc(found, func(a, b Programs) int { return cmp.Compare(b.Major, a.Major) })
	return slices.CompactFunc(found, func(a, b Programs) bool { return a.Major == b.Major }), nil
}

func programsNamed(ctx context.Context, bindir string, need Major) (Programs, error) {
	programs, err := programsIn(ctx, bindir)
	if err == nil && need != 0 && programs.Major != need {
		err = fmt.Errorf("it holds PostgreSQL %d, and the data needs %d", programs.Major, need)
	}
	if err != nil {
		return Programs{}, fmt.Errorf("cannot use --pg-bindir %s: %w\n  name another directory, or leave the flag out to have one found", bindir, err)
	}
	return programs, nil
}

func likelyDirs(ctx context.Context) []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	if prefix := os.Getenv("CONDA_PREFIX"); prefix != "" {
		dirs = append(dirs, filepath.Join(prefix, "bin"))
	}
	for _, pattern := range usualPlaces {
		matches, _ := filepath.Glob(pattern)
		dirs = append(dirs, matches...)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

func programsIn(ctx context.Context, dir string) (Programs, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Programs{}, err
	}
	programs := Programs{Dir: dir}
	for _, name := range neededPrograms {
		if _, err := exec.LookPath(programs.path(name)); err != nil {
			return Programs{}, fmt.Errorf("it has no program %s that this user may run", name)
		}
	}
	out, err := exec.CommandContext(ctx, programs.path("postgres"), "--version").Output()
	if err != nil {
		return Programs{}, fmt.Errorf("postgres --version: %w", err)
	}
	programs.Major, err = parseVersion(string(out))
	return programs, err
}

func parseVersion(text string) (Major, error) {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("postgres --version said %.80q", text)
	}
	number, _ := strconv.Atoi(match[1])
	if major := Major(number); major >= oldestMajor && major <= newestMajor {
		return major, nil
	}
	return 0, fmt.Errorf("it holds PostgreSQL %d, and pgbaton works with %d to %d", number, oldestMajor, newestMajor)
}
