package router

import "bytes"

type tokenKind uint8

const (
	tokenEnd       tokenKind = iota
	tokenWord                // a keyword, a name or a number
	tokenQuoted              // a name in double quotes
	tokenString              // in single or dollar quotes
	tokenParameter           // $1
	tokenSymbol              // any other single character
)

// A token's text lies in the SQL that is being read, and has no outer quotes.
type token struct {
	kind tokenKind
	text []byte
}

// is reports whether t is one of the given lower-case keywords.
func (t token) is(keywords ...string) bool {
	for _, keyword := range keywords {
		if t.kind == tokenWord && t.spells(keyword) {
			return true
		}
	}
	return false
}

func (t token) spells(word string) bool {
	if len(t.text) != len(word) {
		return false
	}
	for i, c := range t.text {
		if lower(c) != word[i] {
			return false
		}
	}
	return true
}

func (t token) isSymbol(c byte) bool { return t.kind == tokenSymbol && t.text[0] == c }
func (t token) isName() bool         { return t.kind == tokenWord || t.kind == tokenQuoted }
func (t token) endsStatement() bool  { return t.kind == tokenEnd || t.isSymbol(';') }

// A lexer splits SQL into tokens without allocating. A copy of it looks ahead.
type lexer struct {
	rest             []byte
	backslashEscapes bool // standard_conforming_strings is off
}

func (l *lexer) next() token {
	l.skipBlanks()
	if len(l.rest) == 0 {
		return token{}
	}
	switch c := l.rest[0]; {
	case c == '\'':
		return token{tokenString, l.quoted('\'', l.backslashEscapes)}
	case c == '"':
		return token{tokenQuoted, l.quoted('"', false)}
	case lower(c) == 'e' && len(l.rest) > 1 && l.rest[1] == '\'':
		l.take(1)
		return token{tokenString, l.quoted('\'', true)}
	case c == '$':
		return l.dollar()
	case isWordPart(c):
		return token{tokenWord, l.take(l.span(1, func(c byte) bool { return isWordPart(c) || c == '$' }))}
	}
	return token{tokenSymbol, l.take(1)}
}

func (l *lexer) take(n int) []byte {
	n = min(n, len(l.rest))
	taken := l.rest[:n]
	l.rest = l.rest[n:]
	return taken
}

// span returns the index of the first byte from start on that does not belong.
func (l *lexer) span(start int, belongs func(byte) bool) int {
	for start < len(l.rest) && belongs(l.rest[start]) {
		start++
	}
	return start
}

func (l *lexer) at(prefix string) bool {
	return len(l.rest) >= len(prefix) && string(l.rest[:len(prefix)]) == prefix
}

func (l *lexer) skipBlanks() {
	for {
		l.take(l.span(0, isSpace))
		switch {
		case l.at("--"):
			l.take(l.span(0, func(c byte) bool { return c != '\n' && c != '\r' }))
		case l.at("/*"):
			l.skipComment()
		default:
			return
		}
	}
}

func (l *lexer) skipComment() {
	l.take(2)
	for depth := 1; depth > 0 && len(l.rest) > 0; l.take(1) {
		if l.at("/*") {
			depth++
			l.take(1)
		} else if l.at("*/") {
			depth--
			l.take(1)
		}
	}
}

func (l *lexer) quoted(quote byte, escapes bool) []byte {
	l.take(1)
	end := 0
	for ; end < len(l.rest); end++ {
		c := l.rest[end]
		if c == '\\' && escapes || c == quote && end+1 < len(l.rest) && l.rest[end+1] == quote {
			end++
		} else if c == quote {
			break
		}
	}
	defer l.take(1)
	return l.take(end)
}

func (l *lexer) dollar() token {
	if end := l.span(1, isDigit); end > 1 {
		return token{tokenParameter, l.take(end)[1:]}
	}
	end := l.span(1, isWordPart)
	if end == len(l.rest) || l.rest[end] != '$' {
		return token{tokenSymbol, l.take(1)}
	}
	tag := l.take(end + 1)
	text, rest, _ := bytes.Cut(l.rest, tag)
	l.rest = rest
	return token{tokenString, text}
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
func isWordPart(c byte) bool {
	return 'a' <= lower(c) && lower(c) <= 'z' || isDigit(c) || c == '_' || c >= 0x80
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// foldASCII lowers case as PostgreSQL does in names, whatever the encoding.
func foldASCII(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		folded[i] = lower(c)
	}
	return string(folded)
}
