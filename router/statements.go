package router

import "bytes"

const (
	// maxStatementBytes bounds the prepared statements that are kept for one
	// session. A session with more works as usual, but cannot move.
	maxStatementBytes = 16 << 20
	// statementOverhead is charged for each one besides its text.
	statementOverhead = 128
	// maxNameSize is where PostgreSQL cuts a statement's name off.
	maxNameSize = 63
)

// A statement is a prepared statement and the means to prepare it again.
type statement struct {
	name    string
	parse   []byte // the client's Parse message; empty if it was not kept
	prepare string // or its PREPARE command
	effect  effect
	// nameParameters are the parameters that set_config takes as a name.
	nameParameters parameterSet
	// missing is set if the current server refused it, for example because its
	// table is gone. It is tried again when it is used, so the error is the real one.
	missing     bool
	unconfirmed bool // its Parse is in flight
}

func (st *statement) cost() int { return statementOverhead + len(st.parse) + len(st.prepare) }

// statements is a session's one namespace of prepared statements.
type statements struct {
	named   map[string]*statement // those that the server has confirmed
	parsing map[string]*statement // the latest Parse of each name that it has not
	unnamed statement             // its buffer is reused
	bytes   int                   // of the named ones, and of each Parse in flight
}

func statementName(b []byte) (name, rest []byte) {
	name, rest = cutString(b)
	return name[:min(len(name), maxNameSize)], rest
}

// lookUp returns the statement that a name stands for. While a Parse of a name
// that is in use is in flight, it may be either of two.
func (all *statements) lookUp(name []byte) (confirmed, parsing *statement) {
	if len(name) == 0 {
		return &all.unnamed, nil
	}
	return all.named[string(name)], all.parsing[string(name)]
}

// parsed records a Parse on its way to the server.
func (all *statements) parsed(name []byte, m message) *statement {
	if len(name) == 0 {
		all.dropUnnamed()
		if m.whole() {
			all.unnamed.parse = append(all.unnamed.parse, m.head...)
		}
		return &all.unnamed
	}
	st := &statement{name: string(name), unconfirmed: true}
	if m.whole() && all.bytes+m.size <= maxStatementBytes {
		st.parse = bytes.Clone(m.head)
		all.bytes += m.size
	}
	if all.parsing == nil {
		all.parsing = map[string]*statement{}
	}
	all.parsing[st.name] = st
	return st
}

// confirm records that the server has carried out a request.
func (all *statements) confirm(r request) {
	if r.statement == nil || r.statement.name == "" {
		return
	}
	all.settled(r.statement)
	all.drop(r.statement.name)
	if r.kind == msgParse {
		all.add(r.statement)
	}
}

// abandon records that a request failed, was skipped, or was lost.
func (all *statements) abandon(r request) {
	switch {
	case r.injected:
		r.statement.missing = len(r.statement.parse) > 0
	case r.kind == msgQuery || r.statement == &all.unnamed:
		// The server may still have an earlier unnamed statement, which we forgot.
		all.unnamed.parse, all.unnamed.missing = nil, false
		all.unnamed.effect |= unreadable
	case r.kind == msgParse:
		all.settled(r.statement)
	}
}

func (all *statements) settled(st *statement) {
	if st.unconfirmed {
		st.unconfirmed = false
		all.bytes -= len(st.parse)
	}
	if all.parsing[st.name] == st {
		delete(all.parsing, st.name)
	}
}

func (all *statements) add(st *statement) {
	if all.named == nil {
		all.named = map[string]*statement{}
	}
	if all.bytes+st.cost() > maxStatementBytes {
		st.parse, st.prepare = nil, ""
	}
	all.named[st.name] = st
	all.bytes += st.cost()
}

func (all *statements) drop(name string) {
	if st := all.named[name]; st != nil {
		all.bytes -= st.cost()
		delete(all.named, name)
	}
}

func (all *statements) dropNamed() {
	for name := range all.named {
		all.drop(name)
	}
}

func (all *statements) dropUnnamed() {
	buffer := all.unnamed.parse[:0]
	if cap(buffer) > bufferSize {
		buffer = nil
	}
	all.unnamed = statement{parse: buffer}
}

// incomplete returns the name of a statement that could not be prepared again.
func (all *statements) incomplete() (name string, found bool) {
	for name, st := range all.named {
		if len(st.parse) == 0 && st.prepare == "" {
			return name, true
		}
	}
	return "", false
}
