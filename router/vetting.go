package router

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// maxCalledFunctions is how many of a session's functions are vetted. A call
	// of any other is always followed by an audit.
	maxCalledFunctions = 1000
	// vettingLife is how long a verdict stands, as a function can be replaced.
	vettingLife = 10 * time.Second
)

// functionSource is the body of a row of pg_proc, however it was written.
const functionSource = `pg_catalog.concat(prosrc, pg_catalog.pg_get_function_sqlbody(oid))`

// callPattern finds the functions that a body may call.
const callPattern = `((?:[\w$]|[^[:ascii:]])+)"?\s*\(`

// suspectPattern finds what may outlast the transaction in a body. A false
// match costs an audit for each call.
const suspectPattern = `(?x)
	  (^|[;'"$]|\m(begin|then|else|loop)|\*/|--[^\n]*\n) \s*
		(set\s+(?!local\s|constraints\s|transaction\s) | (reset|discard|load|prepare|deallocate|listen|unlisten)\s)
	| set_config"?\s*\( (?![^()]*(\([^()]*\)[^()]*)*,\s*true\s*\))
	| advisory_(un)?lock | \m(create|into|local|global|replace)\s+temp | pg_temp | pg_settings | \mwith\s+hold\M
	| \mexecute\s+(?![\s'$]|format\s*\()`

// noJITSQL keeps the planner's wild guess at vetSQL's cost from compiling it.
const noJITSQL = `select '', '', pg_catalog.set_config('jit', 'off', true)`

// vetSQL follows the functions in $1 to all that they call. It returns those
// that reach suspect code, in rows like those of auditSQL. A volatile function
// in C is suspect unless it is one of the usual makers of random values.
const vetSQL = `/* pgbaton: session state */
with recursive reached (root, name) as (
	select name, name from pg_catalog.unnest(pg_catalog.string_to_array($1, ',')::pg_catalog.name[] collate "C") as name
	union
	select root, callee::pg_catalog.name collate "C" from reached join pg_catalog.pg_proc on proname = name and oid >= 16384,
		pg_catalog.regexp_matches(` + functionSource + `, $2, 'g') as call,
		pg_catalog.unnest(array[call[1], pg_catalog.lower(call[1])]) as callee
), bodies as (
	select root, ` + functionSource + ` as body,
		probin is not null and provolatile = 'v' and proname !~ '^(uuid_generate_|gen_|pgp_)' as opaque
	from reached join pg_catalog.pg_proc on proname = name and oid >= 16384
)
select distinct 'suspect', root::pg_catalog.text, '' from bodies where opaque or body ~* $3
union all select 'holds', 'called a function that computes the names of settings', ''
	where exists (select from bodies where body ~* $4)`

// functions are those that a session's SQL has named, other than well-known
// built-in ones. Audits read their source, so that calling one that leaves the
// session alone neither costs a query nor keeps the session from moving.
type functions struct {
	bits     map[string]effect // several may share one
	harmless effect            // the bits of which no function is suspect or new
	vetted   time.Time
}

// bitOf returns the effect of calling a function.
func (f *functions) bitOf(name []byte) effect {
	if bit, known := f.bits[string(name)]; known {
		return bit
	}
	if len(f.bits) >= maxCalledFunctions || bytes.ContainsAny(name, `,"`) {
		return callsUnknown
	}
	if f.bits == nil {
		f.bits = map[string]effect{}
	}
	bit := effect(1) << (firstFunctionBit + len(f.bits)%(64-firstFunctionBit))
	f.bits[string(name)] = bit
	f.harmless &^= bit
	return bit
}

// ask appends the vetting to an audit's questions.
func (f *functions) ask(questions []byte) []byte {
	if len(f.bits) == 0 {
		return questions
	}
	names := strings.Join(slices.Collect(maps.Keys(f.bits)), ",")
	return runOwn(runOwn(questions, noJITSQL), vetSQL, names, callPattern, suspectPattern, computedPattern)
}

// take records an audit's verdicts, unless it failed or missed a function.
func (f *functions) take(a *audit) {
	if a.problem != "" || a.asked != len(f.bits) {
		return
	}
	f.harmless, f.vetted = callsFunctions, time.Now()
	for _, name := range a.suspects {
		f.harmless &^= f.bits[name]
	}
}
