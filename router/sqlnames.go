package router

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// settingPattern finds the names of custom settings in text that is not
// tokenized, such as a function's body. Go and PostgreSQL read it alike.
const settingPattern = `set(?:_config\s*\(\s*'+|\s+(?:session\s+)?"?)(\w+(?:\.\w+)+)`

// computedPattern finds a lasting set_config there whose name is not a constant.
const computedPattern = `set_config\s*\(\s*(?:[^'\s]|'+[^',]*'+\s*\|)[^;]*,\s*false\s*\)`

var (
	computedInText = regexp.MustCompile(`(?i)` + computedPattern)
	settingInText  = regexp.MustCompile(`(?i)` + settingPattern)
	// customName leaves out what no server accepts, or an audit could not list.
	customName = regexp.MustCompile(`^[\w$.[:^ascii:]]{1,1000}$`)
)

const (
	// maxLookAhead bounds the search for the end of a call's arguments.
	maxLookAhead = 4096
	// maxSetConfigCalls is how many are read in one message.
	maxSetConfigCalls = 1000
)

func settingsIn(text []byte) (names []string, e effect) {
	if !bytes.Contains(bytes.ToLower(text), []byte("set")) {
		return nil, 0
	}
	if computedInText.Match(text) {
		e = computesName
	}
	for _, match := range settingInText.FindAllSubmatch(text, -1) {
		names = append(names, string(match[1]))
	}
	return names, e
}

func (s *scanner) settingsInStrings(ahead lexer) (all effect) {
	for t := ahead.next(); !t.endsStatement(); t = ahead.next() {
		if t.kind == tokenString {
			names, e := settingsIn(t.text)
			s.names, all = append(s.names, names...), all|e
		}
	}
	return all
}

// set reads what follows SET.
func (s *scanner) set(ahead lexer) effect {
	t, after := ahead.next(), ahead.next()
	switch {
	case after.isSymbol('.'):
	case t.is("local", "transaction", "constraints"):
		return 0
	case t.is("session"):
		t, after = after, ahead.next()
	}
	var name strings.Builder
	name.Write(t.text)
	for ; after.isSymbol('.'); after = ahead.next() {
		name.WriteByte('.')
		name.Write(ahead.next().text)
	}
	s.names = append(s.names, name.String())
	return changesSession
}

// setConfig reads the arguments of a call of set_config.
func (s *scanner) setConfig() effect {
	if s.setConfigCalls++; s.setConfigCalls > maxSetConfigCalls {
		return callsSetter | computesName
	}
	ahead := s.lexer
	ahead.rest = ahead.rest[:min(len(ahead.rest), maxLookAhead)]
	if endsInTrue(ahead) {
		return 0 // The setting ends with the transaction.
	}
	name, after := ahead.next(), ahead.next()
	if after.isSymbol(':') && ahead.next().isSymbol(':') && ahead.next().isName() {
		after = ahead.next()
	}
	number, _ := strconv.Atoi(string(name.text))
	switch {
	case !after.isSymbol(','):
		return callsSetter | computesName
	case name.kind == tokenString && !bytes.ContainsRune(name.text, '\\'):
		s.names = append(s.names, string(name.text))
	case name.kind == tokenParameter && 1 <= number && number <= 64:
		s.nameParameters |= 1 << (number - 1)
	default:
		return callsSetter | computesName
	}
	return callsSetter
}

// endsInTrue reports whether the last argument of a call is the constant true.
func endsInTrue(arguments lexer) bool {
	var beforeLast, last token
	for t, depth := arguments.next(), 0; t.kind != tokenEnd; t = arguments.next() {
		switch {
		case t.isSymbol('('):
			depth++
		case t.isSymbol(')') && depth == 0:
			return beforeLast.isSymbol(',') && (last.is("true") || last.kind == tokenString && (last.spells("t") || last.spells("true")))
		case t.isSymbol(')'):
			depth--
		}
		beforeLast, last = last, t
	}
	return false
}

// findPrepare returns the PREPARE of name in source, or "" if there are none or
// differing ones. The server keeps the whole query string, whose other statements
// must not run again.
func findPrepare(source []byte, name string, backslashEscapes bool) (found string) {
	for l := (lexer{rest: source, backslashEscapes: backslashEscapes}); len(l.rest) > 0; {
		l.skipBlanks()
		ahead, end := l, l.rest
		for !l.next().endsStatement() {
			end = l.rest
		}
		text := ahead.rest[:len(ahead.rest)-len(end)]
		if !ahead.next().is("prepare") || identifier(ahead.next()) != name {
			continue
		}
		if found != "" && found != string(text) {
			return ""
		}
		found = string(text)
	}
	return found
}

func identifier(t token) string {
	name := foldASCII(string(t.text))
	if t.kind == tokenQuoted {
		name = strings.ReplaceAll(string(t.text), `""`, `"`)
	}
	return name[:min(len(name), maxNameSize)]
}
