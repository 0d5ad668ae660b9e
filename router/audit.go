package router

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// maxAuditBytes bounds the answer to an audit.
	maxAuditBytes = 2 * maxStatementBytes
	// ownName names the router's statement and portal, which leaves the
	// client's unnamed ones alone.
	ownName = "pgbaton.internal"
)

// liftTimeoutSQL keeps the client's statement_timeout off the audit.
const liftTimeoutSQL = `select 'setting', 'statement_timeout', pg_catalog.current_setting('statement_timeout'),
	pg_catalog.set_config('statement_timeout', '0', true)`

// auditSQL returns rows of kind, name and value. $1 lists custom settings, and
// $2 asks to look for more of them, with pattern $3, in the users' functions.
const auditSQL = `/* pgbaton: session state */
with listed as materialized (select name, setting, source from pg_catalog.pg_settings),
custom as (
	select pg_catalog.unnest(pg_catalog.string_to_array($1, ',')) as name
	union
	select pg_catalog.lower((pg_catalog.regexp_matches(` + functionSource + `, $3, 'gi'))[1]) collate "default"
	from pg_catalog.pg_proc where $2 and oid >= 16384
)
select 'setting', name, setting from listed where source = 'session'
	and name not in ('statement_timeout', 'transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
union all select 'setting', name, pg_catalog.current_setting(name, true) from custom
	where name not in (select pg_catalog.lower(name) from listed) and pg_catalog.current_setting(name, true) is not null
union all select 'setting', 'session_authorization', pg_catalog.current_setting('session_authorization')
union all select 'setting', 'role', pg_catalog.current_setting('role')
union all select 'statement', name, case when from_sql then statement else '' end from pg_catalog.pg_prepared_statements
union all select 'holds', 'temporary tables or other temporary objects', '' where exists (select from pg_catalog.pg_depend
	where refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass and refobjid = pg_catalog.pg_my_temp_schema())
union all select 'holds', 'session advisory locks', '' where exists (select from pg_catalog.pg_locks
	where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid())
union all select 'holds', 'cursors declared WITH HOLD', '' where exists (select from pg_catalog.pg_cursors where is_holdable)
union all select 'holds', 'LISTEN registrations', '' where exists (select from pg_catalog.pg_listening_channels())`

// An audit asks an idle session's server what the session holds. The server
// knows what was rolled back, reset or done inside a function; the router does not.
type audit struct {
	withholdsReady bool // the client still waits for its ReadyForQuery
	begun          bool
	size           int
	problem        string

	settings   []setting
	statements map[string]string // with the text that held the PREPARE, if SQL made it
	holds      []string
	asked      int // how many functions it vets
	suspects   []string
}

// runOwn appends the messages that run sql with text arguments. The first
// Close clears up after a run that failed.
func runOwn(dst []byte, sql string, arguments ...string) []byte {
	bind := &pgproto3.Bind{DestinationPortal: ownName, PreparedStatement: ownName}
	for _, argument := range arguments {
		bind.Parameters = append(bind.Parameters, append([]byte{}, argument...))
	}
	closeStatement := &pgproto3.Close{ObjectType: objectStatement, Name: ownName}
	return encode(dst, closeStatement, &pgproto3.Parse{Name: ownName, Query: sql}, bind, closeStatement,
		&pgproto3.Execute{Portal: ownName}, &pgproto3.Close{ObjectType: 'P', Name: ownName})
}

func (s *session) canAudit() bool {
	return s.link != nil && s.link.usable() && s.exchange.idle() && s.audit == nil && s.cancels == 0 &&
		!s.startup.replication && !s.leaving && s.ctx.Err() == nil
}

// auditIfDue reports whether it has started an audit. The caller holds mu.
func (s *session) auditIfDue() bool {
	due := s.state.certainty != verified && s.canAudit() && (s.state.certainty > presumed || s.draining())
	if due {
		s.startAudit()
	}
	return due
}

func (s *session) startAudit() {
	s.audit = &audit{statements: map[string]string{}, asked: len(s.scanner.functions.bits)}
	names := strings.Join(slices.Collect(maps.Keys(s.state.customNames)), ",")
	thorough := strconv.FormatBool(s.state.calledOut || s.draining())
	questions := runOwn(runOwn(nil, liftTimeoutSQL), auditSQL, names, thorough, settingPattern)
	questions = s.scanner.functions.ask(questions)
	l := s.link
	s.workers.Go(func() { _ = l.out.send(encode(questions, &pgproto3.Sync{})) })
}

// observeAudit takes a reply to the audit, and reports whether to pass it on.
func (s *session) observeAudit(m message) bool {
	a := s.audit
	switch m.kind {
	case msgCloseComplete:
		a.begun = true
	case msgDataRow:
		a.takeRow(m)
	case msgError:
		a.begun, a.problem = true, decodeFailure(m).Message
	case msgReadyForQuery:
		if !a.begun {
			return true // It answers a Sync that a failed COPY left unread.
		}
		s.audit = nil
		s.state.take(a, s.backslashEscapes())
		s.scanner.functions.take(a)
		if a.problem != "" && !s.draining() {
			s.state.certainty = presumed // A planned move asks again.
		}
		return a.withholdsReady
	}
	return false
}

func (a *audit) takeRow(m message) {
	var row pgproto3.DataRow
	if a.size += m.size; a.size > maxAuditBytes || !m.whole() || row.Decode(m.body()) != nil || len(row.Values) < 3 {
		a.problem = "it is too large"
		return
	}
	name, value := string(row.Values[1]), string(row.Values[2])
	switch string(row.Values[0]) {
	case "setting":
		a.settings = append(a.settings, setting{name, value})
	case "statement":
		a.statements[name] = value
	case "holds":
		a.holds = append(a.holds, name)
	case "suspect":
		a.suspects = append(a.suspects, name)
	}
}

// take replaces what is known of the session with an audit's findings.
func (st *state) take(a *audit, backslashEscapes bool) {
	st.certainty, st.holds = verified, ""
	if a.problem != "" {
		st.holds = "its state could not be read: " + a.problem
		return
	}
	if len(a.holds) > 0 {
		st.holds = "it had " + strings.Join(a.holds, " and ")
	}
	st.settings, st.calledOut, st.maybeQuiet = a.settings, false, false
	for _, found := range a.settings {
		st.noteName(found.name)
	}
	st.statements.reconcile(a.statements, backslashEscapes)
}

func (all *statements) reconcile(onServer map[string]string, backslashEscapes bool) {
	for name, st := range all.named {
		if source, present := onServer[name]; source != "" || !present && !st.missing {
			all.drop(name)
		}
	}
	for name, source := range onServer {
		if all.named[name] == nil && name != ownName {
			all.add(&statement{name: name, prepare: findPrepare([]byte(source), name, backslashEscapes), effect: works | executes})
		}
	}
}
