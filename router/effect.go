package router

// An effect is what a piece of SQL may do, as far as its text shows. It errs
// on the side of too much.
type effect uint64

const (
	works          effect = 1 << iota // anything but the three below
	begins                            // a transaction block
	commits                           // or prepares a transaction
	rollsBack                         // the whole transaction
	changesSession                    // SET, LISTEN, CREATE and the like
	callsSetter                       // set_config, or a session advisory lock function
	callsUnknown                      // code that cannot be looked up by name
	computesName                      // for set_config
	loadsLibrary
	prepares
	executes
	touchesWarnings // it mentions client_min_messages

	// The remaining bits stand for the functions that the session has called.
	firstFunctionBit = iota
	callsFunctions   = ^effect(1<<firstFunctionBit - 1)

	lasting       = changesSession | callsSetter | callsUnknown | callsFunctions | computesName
	transactional = works | begins | commits | rollsBack
)

func (e effect) has(some effect) bool { return e&some != 0 }

// A parameterSet has bit n-1 set for parameter $n.
type parameterSet uint64

// A scanner finds the effect of SQL without parsing it.
type scanner struct {
	lexer
	names          []string     // custom settings that the SQL may set
	nameParameters parameterSet // parameters that hold further names
	setConfigCalls int
	functions      functions // those in all the SQL so far
}

func (s *scanner) reset() { *s = scanner{names: s.names[:0], functions: s.functions} }

func (s *scanner) scan(sql []byte, backslashEscapes bool) (e effect) {
	s.lexer = lexer{rest: sql, backslashEscapes: backslashEscapes}
	for first := s.next(); first.kind != tokenEnd; first = s.next() {
		if !first.endsStatement() {
			e |= s.command(first)
			e |= s.clauses(first)
		}
	}
	s.rest = nil
	return e
}

// command judges a statement by its opening words.
func (s *scanner) command(first token) effect {
	ahead := s.lexer
	switch {
	case first.is("select", "insert", "update", "delete", "with"):
		return works
	case first.is("begin", "start"):
		return begins
	case first.is("commit", "end"):
		return commits
	case first.is("rollback", "abort"):
		return rollback(ahead)
	case first.is("prepare"):
		if ahead.next().is("transaction") && ahead.next().kind == tokenString {
			return commits
		}
		return works | changesSession | prepares
	case first.is("set"):
		return works | s.set(ahead)
	case first.is("do"):
		return works | changesSession | callsUnknown | s.settingsInStrings(ahead)
	case first.is("load"):
		return works | loadsLibrary
	case first.is("reset", "discard", "deallocate", "listen", "unlisten", "close", "create", "drop"):
		return works | changesSession
	}
	return works
}

func rollback(ahead lexer) effect {
	t := ahead.next()
	if t.is("work", "transaction") {
		t = ahead.next()
	}
	switch {
	case t.endsStatement():
		return rollsBack
	case t.is("to"):
		return works
	}
	return works | rollsBack // AND CHAIN, or PREPARED.
}

// clauses reads the rest of a statement for calls and for temporary objects.
func (s *scanner) clauses(first token) (e effect) {
	var lead token // what came before the latest name and its qualifiers
	var previous token
	for t := first; !t.endsStatement(); previous, t = t, s.next() {
		switch {
		case t.isSymbol('(') && previous.isName() && !lead.is("into", "table", "copy", "as", "with", "execute", "prepare"):
			e |= s.call(previous)
		case t.spells("client_min_messages"):
			e |= touchesWarnings
		case !t.isName():
		case t.is("temp", "temporary") && previous.is("create", "into", "global", "local"),
			t.is("hold") && previous.is("with"), t.spells("pg_temp"),
			t.spells("pg_settings") && first.is("update", "with"):
			e |= changesSession
		case t.is("execute") && (first.is("execute", "explain") || previous.is("as")):
			e |= executes
		}
		if t.isName() && !previous.isSymbol('.') {
			lead = previous
		}
	}
	return e
}

func (s *scanner) call(function token) effect {
	var buffer [maxNameSize]byte
	name := buffer[:copy(buffer[:], function.text)]
	if function.kind == tokenWord {
		for i, c := range name {
			name[i] = lower(c)
		}
	}
	switch {
	case harmless[string(name)]:
		return 0
	case string(name) == "set_config":
		return s.setConfig()
	case sessionLockFunctions[string(name)]:
		return callsSetter
	}
	return s.functions.bitOf(name)
}
