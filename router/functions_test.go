package router_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/router"
)

// newFunction returns a call of a new function, whose name needs its quotes.
func newFunction(t *testing.T, definition string) string {
	t.Helper()
	call := `"` + unique("Own") + `"()`
	query(t, postgres, "create function "+call+" returns text "+definition)
	return call
}

func plpgsql(body string) string {
	return "language plpgsql as $body$ begin " + body + "; return ''; end $body$"
}

func TestCallersOfOrdinaryFunctionsSurviveAndAreNotAuditedEachTime(t *testing.T) {
	table := newTable(t, postgres)
	inner := newFunction(t, plpgsql("update "+table+"\nset n = n + 1; set local work_mem = '9MB'; perform set_config('a.b', lower('C'), true)"))
	call := "select " + newFunction(t, plpgsql("perform "+inner+"; execute format('select %s', 1)"))
	r := newRig(t, router.Config{}, postgres)
	plain, prepared, open := r.connect(""), r.connect(""), r.connect("")
	prepared.prepare("call", call)
	for range 2 {
		plain.run(call)
		_, err := prepared.execute("call")
		check(t, err)
	}
	for _, c := range []*client{plain, prepared} {
		equal(t, "last query", query(t, postgres, "select query from pg_stat_activity where pid = "+pid(c)), call)
	}
	open.run(call, "begin", call)

	moves["sudden"](r)
	plain.run(call)
	_, err := prepared.execute("call")
	check(t, err)
	wantError(t, open.try("commit"), "40001", "not applied")
	open.run(call)
}

func TestWhatAFunctionSetsIsKnownAfterEveryCall(t *testing.T) {
	const next = "(current_setting('app.n')::int + 1)::text"
	count := "set_config('app.n', " + next + ", false)"
	for name, definition := range map[string]string{
		"set_config":     plpgsql("perform " + count),
		"nested":         plpgsql("perform " + newFunction(t, plpgsql("perform "+count))),
		"standard body":  "begin atomic select " + count + "; end",
		"SET in a quote": plpgsql("execute format('SET app.n = %s', " + next + ")"),
		"built SQL":      plpgsql("declare q text = 'se' || 't app.n = ' || " + next + "; begin execute q; end"),
	} {
		t.Run(name, func(t *testing.T) {
			r, call := newRig(t, router.Config{}, postgres), "select "+newFunction(t, definition)
			c := r.connect("")
			c.run("set app.n = 0", call, call)
			c.prepare("call", call)
			_, err := c.execute("call")
			check(t, err)
			moves["sudden"](r)
			equal(t, "calls", c.run("show app.n"), "3")
		})
	}
}

func TestASettingThatOnlyAFunctionNamesMoves(t *testing.T) {
	for _, definition := range []string{"return set_config('%s', 'in', false)", plpgsql("-- Why.\nset %s = 'in'")} {
		eachMove(t, strings.Fields(definition)[0], func(t *testing.T, r *rig, move func()) {
			c, name := r.connect(""), unique("app.inner")
			c.run("select " + newFunction(t, fmt.Sprintf(definition, name)))
			move()
			equal(t, name, c.run("select current_setting('"+name+"')"), "in")
		})
	}
}

func TestWhatAFunctionHoldsIsNeverLostSilently(t *testing.T) {
	computes := newFunction(t, "return set_config(lower('app.k'), 'v', false)")
	for body, reason := range map[string]string{
		"perform pg_try_advisory_lock_shared(45)": "advisory locks",
		"create temp table t ()":                  "temporary tables",
		"listen somewhere":                        "LISTEN",
		"perform " + computes:                     "computes the names",
	} {
		r := newRig(t, router.Config{}, postgres)
		c, call := r.connect(""), "select "+newFunction(t, plpgsql(body))
		c.run(call, "discard all", call)
		moves["sudden"](r)
		wantError(t, c.try("select 1"), "57P01", reason)
	}
}
