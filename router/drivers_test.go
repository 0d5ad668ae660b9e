package router_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

func TestPgbenchSeesNoErrorAcrossSwitchovers(t *testing.T) {
	const clients, transactions = 2, 15
	pgbench, err := pgtest.Program("pgbench")
	check(t, err)
	for _, mode := range []string{"--protocol=simple", "--protocol=extended", "--protocol=prepared", "--connect"} {
		t.Run(mode, func(t *testing.T) {
			r, table := newRig(t, router.Config{}, postgres), newTable(t, postgres)
			call := "select " + newFunction(t, plpgsql("insert into "+table+" values (1)")) + ";\n"
			script := filepath.Join(t.TempDir(), "script")
			check(t, os.WriteFile(script, []byte(call+"begin;\n"+call+"end;\n"), 0o600))
			// A thread that blocks on one client would keep another's transaction open.
			program := exec.CommandContext(r.ctx, pgbench, mode, "--no-vacuum", "--file="+script, fmt.Sprint("--client=", clients),
				fmt.Sprint("--jobs=", clients), fmt.Sprint("--transactions=", transactions), r.url(""))
			program.Stderr = t.Output()
			done := inBackground(program.Run)
			rows := func() int { n, _ := strconv.Atoi(query(t, postgres, "select count(*) from "+table)); return n }
			for seen := 0; len(done) == 0; seen = rows() {
				await(t, "writes", func() bool { return len(done) > 0 || rows() > seen })
				moves["planned"](r)
			}
			check(t, <-done)
			equal(t, "rows", rows(), 2*clients*transactions)
			equal(t, "some session had to wait or move", r.Stats().Held+r.Stats().Moved > 0, true)
		})
	}
}
