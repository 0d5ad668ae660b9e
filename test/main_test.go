package test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// workshop holds the programs. Being a sandbox, it is removed however the tests end.
var workshop *sandbox.Sandbox

func TestMain(m *testing.M) {
	// Clusters spend much of their time waiting. A -parallel on the command line still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(min(runtime.GOMAXPROCS(0)+1, 6)))
	var err error
	if workshop, err = sandbox.Open(sandbox.Options{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	if err := workshop.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

var build = sync.OnceValue(func() error {
	// Looking at the sources makes go test's cache depend on them.
	for _, dir := range []string{"cmd", "fsm", "internal", "proto", "router"} {
		if err := filepath.WalkDir(filepath.Join("..", dir), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	command := exec.Command("go", "build", "-buildvcs=false", "-o", workshop.Dir, "../cmd/monitor", "../cmd/keeper", "../cmd/ctl")
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, output)
	}
	return nil
})

// programs returns the directory of monitor, keeper and ctl.
func programs(t testing.TB) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return workshop.Dir
}
