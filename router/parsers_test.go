package router

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
)

var effects = map[string]effect{
	"":                                       0,
	"insert into s.t (a) values (now(), $1)": works,
	"select temp, count(*) from weather as w(temp) group by 1": works,
	"update t set a.b = 1":                                  works,
	"select 'x; commit', \"y; commit\", $a$; commit $$ $a$": works,
	`select E'\'; commit'`:                                  works,
	`select '\'; commit`:                                    works | commits,
	"select a$b$; commit":                                   works | commits,
	"/* /* */ commit */ -- commit\rEND":                     commits,
	"Start Transaction":                                     begins,
	"abort work;":                                           rollsBack,
	"rollback transaction to s":                             works,
	"rollback and chain":                                    works | rollsBack,
	"prepare transaction 'x'":                               commits,
	"prepare transaction as select 1":                       works | changesSession | prepares,
	"set local a.b = 1":                                     works,
	"set local.b = 1":                                       works | changesSession,
	"select set_config($1, f($2, true), true)":              works | 1<<firstFunctionBit,
	"select set_config($1::text, lower($2), false)":         works | callsSetter,
	"select set_config(name, '', false) from t":             works | callsSetter | computesName,
	`select set_config(E'a\x2eb', '', false)`:               works | callsSetter | computesName,
	"select PG_CATALOG.PG_ADVISORY_LOCK /**/ (1)":           works | callsSetter,
	"select 1 into pg_temp.t":                               works | changesSession,
	"declare c cursor for select 1":                         works,
	"explain analyze execute p (1)":                         works | executes,
	"call app.tidy()":                                       works | 1<<firstFunctionBit,
}

func TestTheEffectOfSQL(t *testing.T) {
	for sql, want := range effects {
		if got := new(scanner).scan([]byte(sql), false); got != want {
			t.Errorf("%s: got %012b, want %012b", sql, got, want)
		}
	}
	if got := new(scanner).scan([]byte(`select '\''; commit`), true); !got.has(commits) {
		t.Error("with backslash escapes, a COMMIT is hidden")
	}
}

func FuzzScanner(f *testing.F) {
	for sql := range effects {
		f.Add([]byte(sql), false)
	}
	f.Add([]byte(`select 1; prepare transaction as select '\'';'; do $$ set a.b = 1 $$; "`), true)
	f.Fuzz(func(t *testing.T, sql []byte, escapes bool) {
		alone := new(scanner).scan(sql, escapes)
		if after := new(scanner).scan(append([]byte("commit;"), sql...), escapes); after != alone|commits {
			t.Errorf("effect %b alone, but %b after a COMMIT", alone, after)
		}
		found := []byte(findPrepare(sql, "transaction", escapes))
		if again := findPrepare(found, "transaction", escapes); !bytes.Contains(sql, found) || again != string(found) {
			t.Errorf("found %q, and in that %q", found, again)
		}
	})
}

func FuzzOpening(f *testing.F) {
	hello := func(name, value string) []byte { return loginPacket([]setting{{"user", "u"}, {name, value}}) }
	f.Add(hello("options", `-c a=b\ c --pgbaton.target=standby \`))
	f.Add(hello("_pq_.x", ""))
	f.Add(append(encode(nil, &pgproto3.SSLRequest{}), hello("database", "d@standby")...))
	f.Add([]byte("GET / HTTP/1.1"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		opening, err := readOpening(newReader(bytes.NewReader(raw)), new(bytes.Buffer))
		if err != nil {
			return
		}
		s, err := parseStartup(opening)
		if err != nil {
			return
		}
		forwarded, err := parseParameters(s.login[minStartupSize:])
		extension := slices.ContainsFunc(forwarded, func(p setting) bool { return strings.HasPrefix(p.name, "_pq_.") })
		if err != nil || extension || len(s.login) > maxStartupSize {
			t.Errorf("the server would get %q: %v", s.login, err)
		}
	})
}

// FuzzConversation feeds a session's bookkeeping any two streams of bytes.
func FuzzConversation(f *testing.F) {
	requests := encode(nil, &pgproto3.Parse{Name: "s", Query: "select set_config($2, '', false)"},
		&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{nil, []byte("a.b")}}, &pgproto3.Execute{}, &pgproto3.Sync{},
		&pgproto3.CopyDone{}, &pgproto3.Close{ObjectType: 'S', Name: "s"}, &pgproto3.Query{String: "commit"})
	f.Add(requests, encode(nil, &pgproto3.ParseComplete{}, &pgproto3.BindComplete{}, &pgproto3.CopyInResponse{},
		&pgproto3.ErrorResponse{Code: "XX000"}, &pgproto3.ReadyForQuery{TxStatus: 'I'}))
	f.Add([]byte("B\x00\x00\x00\x04D\x00\x00\x00\x04"), []byte("Z\x00\x00\x00\x04E\x00\x00\x00\x05V"))
	f.Fuzz(func(t *testing.T, requests, replies []byte) {
		s := newSession(t.Context(), New(Config{}), nil)
		eachMessage(t, requests, func(m message) { s.peekEffect(m); s.track(m) })
		eachMessage(t, replies, func(m message) { field(m, fieldCode); s.exchange.received(m) })
		if s.exchange.reset(txNone); !s.exchange.idle() || len(s.state.statements.parsing) > 0 {
			t.Errorf("after a reset: %+v, %+v", s.exchange, s.state.statements)
		}
	})
}

func eachMessage(t *testing.T, stream []byte, visit func(message)) {
	in := newReader(iotest.HalfReader(bytes.NewReader(stream)))
	var relayed bytes.Buffer
	for m, err := in.next(bufferSize); err == nil; m, err = in.next(bufferSize) {
		visit(m)
		if in.relay(m, &relayed) != nil {
			break
		}
	}
	if !bytes.HasPrefix(stream, relayed.Bytes()) {
		t.Errorf("relayed %q of %q", relayed.Bytes(), stream)
	}
}

func TestStatementsThatAwaitTheirReplyCountTowardsTheLimit(t *testing.T) {
	s, kept := newSession(t.Context(), New(Config{}), nil), 0
	for n := range 40 {
		raw := encode(nil, &pgproto3.Parse{Name: strings.Repeat("s", n+1), Query: strings.Repeat(" ", maxInspected-100)})
		s.track(message{kind: msgParse, size: len(raw), head: raw})
	}
	for _, r := range s.exchange.pending() {
		kept += len(r.statement.parse)
	}
	if kept == 0 || kept > maxStatementBytes {
		t.Errorf("%d bytes are kept, with a limit of %d", kept, maxStatementBytes)
	}
}
