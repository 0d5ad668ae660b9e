package router

import "encoding/binary"

// unreadable is assumed of SQL that is too long to be read whole.
const unreadable = works | commits | changesSession | callsUnknown

// track records a request that is about to be sent, and returns a message that
// has to go ahead of it, if any. The caller holds mu.
func (s *session) track(m message) (prelude []byte) {
	r, all := request{kind: m.kind}, &s.state.statements
	switch m.kind {
	case msgQuery:
		r.effect = s.scan(m, m.body())
		s.trackQuery(r.effect)
	case msgParse:
		r.statement = s.trackParse(m)
	case msgBind:
		r.effect, prelude = s.trackBind(m)
	case msgDescribe:
		if name, ok := namedStatement(m); ok {
			prelude = s.prepareIfMissing(name)
		}
	case msgClose:
		if name, ok := namedStatement(m); ok && len(name) > 0 {
			r.statement = &statement{name: string(name)}
		} else if ok {
			all.dropUnnamed()
			r.statement = &all.unnamed
		}
	case msgExecute:
		r.effect = s.portals.effectOf(m)
	case msgFunctionCall:
		r.effect = works | callsUnknown
		s.ran(r.effect)
	}
	s.exchange.sent(r)
	return prelude
}

func (s *session) ran(e effect) { s.state.ran(e, &s.scanner.functions) }

func namedStatement(m message) (name []byte, ok bool) {
	body := m.body()
	if len(body) == 0 || body[0] != objectStatement {
		return nil, false
	}
	name, _ = statementName(body[1:])
	return name, true
}

func (s *session) scan(m message, sql []byte) effect {
	s.scanner.reset()
	if !m.whole() {
		return unreadable
	}
	sql, _ = cutString(sql)
	return s.scanner.scan(sql, s.backslashEscapes())
}

func (s *session) backslashEscapes() bool { return s.reported["standard_conforming_strings"] == "off" }

func (s *session) trackQuery(e effect) {
	if s.scanner.nameParameters != 0 {
		e |= computesName // A PREPARE, whose arguments we do not follow.
	}
	s.noteNames()
	s.ran(e)
	s.state.statements.dropUnnamed()
}

func (s *session) noteNames() {
	for _, name := range s.scanner.names {
		s.state.noteName(name)
	}
}

func (s *session) trackParse(m message) *statement {
	name, sql := statementName(m.body())
	st := s.state.statements.parsed(name, m)
	st.effect, st.nameParameters = s.scan(m, sql), s.scanner.nameParameters
	s.noteNames()
	if len(name) > 0 {
		s.state.prepared |= st.effect & lasting
		if st.nameParameters != 0 {
			s.state.prepared |= computesName
		}
	}
	return st
}

func (s *session) trackBind(m message) (e effect, prelude []byte) {
	portal, rest := cutString(m.body())
	name, arguments := statementName(rest)
	e, parameters := s.effectOf(name)
	if parameters != 0 && !s.noteBoundNames(arguments, parameters) {
		e |= computesName
	}
	if s.exchange.idle() {
		s.portals = portals{}
	}
	s.portals.bound(portal, e)
	s.ran(e)
	return e, s.prepareIfMissing(name)
}

func (s *session) effectOf(name []byte) (e effect, parameters parameterSet) {
	confirmed, parsing := s.state.statements.lookUp(name)
	if confirmed == nil && parsing == nil {
		return works | executes, 0 // It came from a PREPARE that no audit has seen yet.
	}
	for _, st := range [...]*statement{confirmed, parsing} {
		if st != nil {
			e, parameters = e|st.effect, parameters|st.nameParameters
		}
	}
	return e, parameters
}

// peekEffect returns the effect of the statement that m is about.
func (s *session) peekEffect(m message) effect {
	switch m.kind {
	case msgQuery:
		return s.scan(m, m.body())
	case msgParse:
		_, sql := cutString(m.body())
		return s.scan(m, sql)
	case msgBind:
		_, rest := cutString(m.body())
		name, _ := statementName(rest)
		e, _ := s.effectOf(name)
		return e
	}
	return works
}

func (s *session) prepareIfMissing(name []byte) []byte {
	st, parsing := s.state.statements.lookUp(name)
	if st == nil || !st.missing || parsing != nil {
		return nil
	}
	st.missing = false
	s.exchange.sent(request{kind: msgParse, statement: st, injected: true})
	return st.parse
}

// noteBoundNames reports whether it could read all the wanted parameters.
func (s *session) noteBoundNames(arguments []byte, wanted parameterSet) bool {
	if len(arguments) < 2 {
		return false
	}
	rest := arguments[min(len(arguments), 2+2*int(binary.BigEndian.Uint16(arguments))+2):] // Formats and count.
	for ; wanted != 0 && len(rest) >= 4; wanted >>= 1 {
		size := max(int(int32(binary.BigEndian.Uint32(rest))), 0) //nolint:gosec // NULL is -1.
		if rest = rest[4:]; size > len(rest) {
			return false
		}
		if wanted&1 != 0 {
			s.state.noteName(string(rest[:size]))
		}
		rest = rest[size:]
	}
	return wanted == 0
}

// portals remembers what an Execute may do, which can come long after its Bind.
type portals struct{ unnamed, named effect }

func (p *portals) bound(name []byte, e effect) {
	if len(name) == 0 {
		p.unnamed = e
	} else {
		p.named |= e
	}
}

func (p *portals) effectOf(execute message) effect {
	if name, _ := cutString(execute.body()); len(name) > 0 {
		return p.named | works // It may also be a cursor.
	}
	return p.unnamed
}

// A settingFinder looks for the names of settings in SQL that streams past.
type settingFinder struct {
	session *session
	window  []byte
}

func (f *settingFinder) Write(chunk []byte) (int, error) {
	const overlap = 512
	f.window = append(f.window[:copy(f.window, f.window[max(len(f.window)-overlap, 0):])], chunk...)
	names, e := settingsIn(f.window)
	f.session.mu.Lock()
	defer f.session.mu.Unlock()
	f.session.ran(e)
	for _, name := range names {
		f.session.state.noteName(name)
	}
	return len(chunk), nil
}
