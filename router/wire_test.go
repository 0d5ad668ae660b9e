package router_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/pgtest"
)

// A wire is a client that speaks in single messages.
type wire struct {
	*pgproto3.Frontend
	t    testing.TB
	conn net.Conn
}

type messages = []pgproto3.FrontendMessage

func dialWire(t testing.TB, addr string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(pgtest.Patience)))
	return &wire{pgproto3.NewFrontend(conn, conn), t, conn}
}

func startupMessage(version uint32) *pgproto3.StartupMessage {
	return &pgproto3.StartupMessage{ProtocolVersion: version, Parameters: map[string]string{"user": "postgres"}}
}

func logInWire(t testing.TB, addr string) *wire {
	t.Helper()
	w := dialWire(t, addr)
	w.send(startupMessage(pgproto3.ProtocolVersion30))
	w.readThrough("ReadyForQuery")
	return w
}

func (w *wire) send(all ...pgproto3.FrontendMessage) {
	w.t.Helper()
	for _, m := range all {
		w.Send(m)
	}
	check(w.t, w.Flush())
}

// readThrough describes each reply, up to the first that starts with prefix.
func (w *wire) readThrough(prefix string) (replies []string) {
	w.t.Helper()
	for {
		m, err := w.Receive()
		if err != nil {
			w.t.Fatalf("waiting for %s after %q: %v", prefix, replies, err)
		}
		if replies = append(replies, describe(m)); strings.HasPrefix(describe(m), prefix) {
			return replies
		}
	}
}

// expect reads exactly the given replies, each named by a prefix.
func (w *wire) expect(prefixes ...string) {
	w.t.Helper()
	for _, prefix := range prefixes {
		if got := w.readThrough("")[0]; !strings.HasPrefix(got, prefix) {
			w.t.Fatalf("got %s, want %s of %q", got, prefix, prefixes)
		}
	}
}

func describe(m pgproto3.BackendMessage) string {
	name := reflect.TypeOf(m).Elem().Name()
	switch m := m.(type) {
	case *pgproto3.ErrorResponse:
		return fmt.Sprint(name, " ", m.Severity, " ", m.Code, " ", m.Message)
	case *pgproto3.ReadyForQuery:
		return name + " " + string(m.TxStatus)
	case *pgproto3.DataRow:
		return fmt.Sprintf("%s %s", name, m.Values)
	case *pgproto3.CommandComplete:
		return name + " " + string(m.CommandTag)
	case *pgproto3.BackendKeyData:
		return fmt.Sprint(name, " ", len(m.SecretKey))
	case *pgproto3.NotificationResponse:
		return name + " " + m.Payload
	}
	return fmt.Sprintf("%s %+v", name, reflect.ValueOf(m).Elem())
}

func simple(sql string) *pgproto3.Query { return &pgproto3.Query{String: sql} }

// batch runs statements by the extended protocol, with one Sync at the end.
func batch(statements ...string) messages { return append(unsynced(statements...), &pgproto3.Sync{}) }

func unsynced(statements ...string) (all messages) {
	for _, sql := range statements {
		all = append(all, &pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{})
	}
	return all
}

func bigEndian(numbers ...uint32) (raw []byte) {
	for _, n := range numbers {
		raw = binary.BigEndian.AppendUint32(raw, n)
	}
	return raw
}
