package router_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/router"
)

func eachMove(t *testing.T, name string, test func(t *testing.T, r *rig, move func())) {
	for kind, move := range moves {
		t.Run(name+"/"+kind, func(t *testing.T) {
			r := newRig(t, router.Config{}, postgres)
			test(t, r, func() { move(r) })
		})
	}
}

func TestASessionKeepsWhatTheServerWouldHave(t *testing.T) {
	role := unique("clerk")
	query(t, postgres, "create role "+role)
	const workMem, tenant = "show work_mem", "select current_setting('app.tenant', true)"
	for name, c := range map[string]struct {
		options   string
		before    []string
		ask, want string
	}{
		"start-up options":   {"options='-c statement_timeout=5s'", nil, "show statement_timeout", "5s"},
		"RESET to start-up":  {"options='-c work_mem=6MB'", []string{"set work_mem = '9MB'"}, "reset work_mem; " + workMem, "6MB"},
		"empty search_path":  {"", []string{"select set_config('search_path', '', false)"}, "show search_path", ""},
		"list search_path":   {"", []string{`set search_path = "a, b", c`}, "show search_path", `"a, b", c`},
		"values are not SQL": {"", []string{`SET SESSION "app".Tenant TO '''; select 1/0; --'`}, tenant, "'; select 1/0; --"},
		"set_config":         {"", []string{"select pg_catalog.set_config('app.tenant', '7', false)"}, tenant, "7"},
		"DO":                 {"", []string{"do $$ begin perform set_config('app.tenant', '8', false); end $$"}, tenant, "8"},
		"inside huge SQL":    {"", []string{"select length('" + strings.Repeat("x", 2<<20) + "'); set app.tenant = 9"}, tenant, "9"},
		"pg_settings":        {"", []string{"update pg_settings set setting = '9MB' where name = 'work_mem'"}, workMem, "9MB"},
		"rolled-back SET":    {"", []string{"begin", "set work_mem = '9MB'", "rollback"}, workMem, "4MB"},
		"rolled-back RESET":  {"", []string{"set work_mem = '9MB'", "begin", "reset work_mem", "rollback"}, workMem, "9MB"},
		"savepoint":          {"", []string{"begin; set work_mem = '8MB'; savepoint s; set work_mem = '9MB'", "rollback to s", "commit"}, workMem, "8MB"},
		"RESET ALL":          {"", []string{"set work_mem = '9MB'", "reset all"}, workMem, "4MB"},
		"DISCARD ALL":        {"", []string{"create temp table t (); listen c; set role " + role, "discard all"}, "select current_user", "postgres"},
		"released state":     {"", []string{"select pg_advisory_lock(1); create temp table t ()", "select pg_advisory_unlock(1); drop table t"}, "select 1", "1"},
		"timeout":            {"", []string{"set statement_timeout = '7s'"}, "show statement_timeout", "7s"},
		"role":               {"", []string{"set log_statement = 'ddl'; set role " + role}, "select current_user || current_setting('log_statement')", role + "ddl"},
		"session user":       {"", []string{"set session authorization " + role}, "select session_user", role},
		"encoding":           {"", []string{"set names 'LATIN1'", "set app.tenant = '\xe9'"}, tenant, "\xe9"},
		"PREPARE":            {"", []string{`PREPARE "A;b" (int) as select $1 + length(';')`}, `execute "A;b" (1)`, "2"},
		"PREPARE twice":      {"", []string{"prepare p as select 4; deallocate p; prepare p as select 4"}, "execute p", "4"},
		"EXECUTE that sets":  {"", []string{"prepare p as select set_config('app.tenant', $1, false)", "execute p ('3')"}, tenant, "3"},
	} {
		eachMove(t, name, func(t *testing.T, r *rig, move func()) {
			session := r.connect(c.options)
			session.run(c.before...)
			move()
			session.run("select 1")
			move()
			equal(t, c.ask, session.run(c.ask), c.want)
			equal(t, "moves", r.Stats().Moved, 2)
		})
	}
}

func TestPreparedStatementsMove(t *testing.T) {
	eachMove(t, "named and unnamed", func(t *testing.T, r *rig, move func()) {
		c := r.connect("")
		c.prepare("set", "select set_config($1, $2, false)")
		c.prepare("dropped", "select 1")
		_, err := c.execute("set", "app.bound", "yes")
		check(t, err)
		c.run("deallocate dropped")
		c.prepare("", "select current_setting($1)")
		move()
		value, err := c.execute("", "app.bound")
		check(t, err)
		equal(t, "setting", value, "yes")
		equal(t, "statements", c.run("select array_agg(name) from pg_prepared_statements"), "{set}")
	})
	eachMove(t, "neighbours of a PREPARE do not run again", func(t *testing.T, r *rig, move func()) {
		c, table := r.connect(""), newTable(t, postgres)
		c.run("insert into " + table + " values (1); prepare total as select count(*) from " + table + "; insert into " + table + " values (2)")
		move()
		equal(t, "rows", c.run("execute total"), "2")
	})
	eachMove(t, "its table is missing for a while", func(t *testing.T, r *rig, move func()) {
		c, table := r.connect(""), newTable(t, postgres)
		c.prepare("total", "select count(*) from "+table)
		c.run("drop table " + table)
		move()
		_, err := c.execute("total")
		wantError(t, err, "42P01", table)
		c.run("create table " + table + " as select 1")
		value, err := c.execute("total")
		check(t, err)
		equal(t, "rows", value, "1")
	})
}

func TestStateThatCannotMoveEndsTheSession(t *testing.T) {
	setter := unique("put")
	query(t, postgres, "create function "+setter+"(k text) returns text language sql as $$ select set_config('app.' || k, 'v', false) $$")
	for sql, reason := range map[string]string{
		"do $$ declare k text = 'a.b'; begin perform set_config(k, 'v', false); end $$": "name that the router could not read",
		"select " + setter + "('k'); reset work_mem":                                    "computes the names",
		"create temporary table t ()":                                                   "temporary tables",
		"select 1 as n into temp t":                                                     "temporary tables",
		"select pg_try_advisory_lock(42)":                                               "advisory locks",
		"begin; select pg_advisory_lock(43); rollback":                                  "advisory locks",
		"declare c cursor with hold for select 1":                                       "WITH HOLD",
		"listen somewhere":                                                              "LISTEN",
		"load 'plpgsql'":                                                                "library",
		"select set_config('app.' || 'x', 'y', false)":                                  "name that the router could not read",
		"prepare p as select 1; deallocate p; prepare p as select 2":                    `prepared statement "p"`,
	} {
		eachMove(t, sql, func(t *testing.T, r *rig, move func()) {
			c := r.connect("")
			c.run("select pg_advisory_xact_lock(42)", sql)
			move()
			_, err := c.ReceiveMessage(r.ctx)
			wantError(t, err, "57P01", reason)
		})
	}
}

func TestStateThatNoAuditHasSeenIsNeverLostSilently(t *testing.T) {
	view := unique("locking")
	query(t, postgres, "create view "+view+" as select pg_try_advisory_lock(44)")
	r := newRig(t, router.Config{}, postgres)
	hidden := r.connect("")
	hidden.run("select * from " + view)
	moves["planned"](r)
	wantError(t, hidden.try("select 1"), "57P01", "advisory locks")

	open := r.connect("")
	open.run("begin; select " + newFunction(t, plpgsql("perform pg_advisory_lock(46)")))
	moves["sudden"](r)
	wantError(t, open.try("select 1"), "57P01", "may have changed")
}

func TestAStatementPreparedWithoutSyncMoves(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	w := logInWire(t, r.addr)
	w.send(&pgproto3.Parse{Name: "early", Query: "select 1"}, &pgproto3.Flush{})
	w.expect("ParseComplete")
	moves["sudden"](r)
	w.send(&pgproto3.Bind{PreparedStatement: "early"}, &pgproto3.Execute{}, &pgproto3.Sync{})
	w.expect("BindComplete", "DataRow [1]", "CommandComplete", "ReadyForQuery I")
}

func TestAStatementTooLargeToKeepWorksButEndsTheSessionAtAMove(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("")
	c.prepare("huge", "select length('"+strings.Repeat("x", 2<<20)+"')")
	value, err := c.execute("huge")
	check(t, err)
	equal(t, "length", value, "2097152")
	moves["planned"](r)
	wantError(t, c.try("select 1"), "57P01", `prepared statement "huge"`)
}

func TestChangedParametersArePassedOn(t *testing.T) {
	role := unique("traveller")
	query(t, postgres, "create role "+role+" login")
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("user=" + role)
	query(t, postgres, "alter role "+role+" set IntervalStyle = 'iso_8601'")
	moves["sudden"](r)
	c.run("select 1")
	equal(t, "IntervalStyle", c.ParameterStatus("IntervalStyle"), "iso_8601")
}

func TestASessionThatCannotBeRestoredEnds(t *testing.T) {
	role := unique("fleeting")
	query(t, postgres, "create role "+role)
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("")
	c.run("set role " + role)
	query(t, postgres, "drop role "+role)
	moves["sudden"](r)
	wantError(t, c.try("select 1"), "57P01", "restore setting role")
}
