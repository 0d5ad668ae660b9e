package router_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

func TestEncryptionIsDeclinedOnceForEachKind(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	for last, want := range map[pgproto3.FrontendMessage]string{
		startupMessage(pgproto3.ProtocolVersion30): "AuthenticationOk",
		&pgproto3.SSLRequest{}:                     "ErrorResponse FATAL 08P01",
	} {
		w := dialWire(t, r.addr)
		w.send(&pgproto3.GSSEncRequest{}, &pgproto3.SSLRequest{}, last)
		answers := make([]byte, 2)
		_, err := io.ReadFull(w.conn, answers)
		check(t, err)
		equal(t, "answers", string(answers), "NN")
		w.expect(want)
	}
}

func TestTheProtocolIsNegotiatedOnce(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	for _, c := range []struct {
		minor              uint32
		option, first, key string
	}{
		{0, "application_name", "AuthenticationOk", "BackendKeyData 4"},
		{2, "application_name", "AuthenticationOk", "BackendKeyData 32"},
		{9, "application_name", "NegotiateProtocolVersion {NewestMinorProtocol:196610 UnrecognizedOptions:[]}", "BackendKeyData 32"},
		{0, "_pq_.novel", "NegotiateProtocolVersion {NewestMinorProtocol:196608 UnrecognizedOptions:[_pq_.novel]}", "BackendKeyData 4"},
	} {
		w, hello := dialWire(t, r.addr), startupMessage(3<<16|c.minor)
		hello.Parameters[c.option] = "x"
		w.send(hello)
		w.expect(c.first)
		rest := w.readThrough("ReadyForQuery")
		equal(t, "key", rest[len(rest)-2], c.key)
		equal(t, "negotiated again", strings.Contains(strings.Join(rest, ""), "Negotiate"), false)
	}
}

func TestBadOpeningsAreRefusedWithTheirCause(t *testing.T) {
	r := newRig(t, router.Config{LoginTimeout: 2 * pgtest.Patience}, nil)
	for opening, cause := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":    "not a PostgreSQL start-up packet",
		"\n":                        "not a PostgreSQL start-up packet",
		"\x16\x03\x01":              "TLS handshake",
		string(bigEndian(1 << 20)):  "1048576 bytes is outside the limits",
		string(bigEndian(0)):        "0 bytes is outside the limits",
		string(bigEndian(8, 2<<16)): "unsupported frontend protocol",
		string(bigEndian(14, 3<<16)) + "user\x00m": "not terminated",
	} {
		w := dialWire(t, r.addr)
		_, err := io.WriteString(w.conn, opening)
		check(t, err)
		if got := w.readThrough("ErrorResponse FATAL")[0]; !strings.Contains(got, cause) {
			t.Errorf("%q: got %s, want %q", opening, got, cause)
		}
	}
}

func TestBadMessagesEndTheSessionWithTheirCause(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	for raw, cause := range map[string]string{
		"?" + string(bigEndian(4)):         "invalid frontend message type",
		"Q" + string(bigEndian(3)):         "invalid length 3",
		"Q" + string(bigEndian(1<<32-1)):   "invalid length -1",
		"d" + string(bigEndian(1<<30+100)): "a message of 1073741925 bytes is over the limit",
	} {
		w := logInWire(t, r.addr)
		_, err := io.WriteString(w.conn, raw)
		check(t, err)
		w.expect("ErrorResponse FATAL 08P01 pgbaton: " + cause)
	}
}

func TestASilentClientMeetsTheLoginDeadlineAndAnIdleOneDoesNot(t *testing.T) {
	r := newRig(t, router.Config{LoginTimeout: 500 * time.Millisecond}, postgres)
	idle := r.connect("")
	dialWire(t, r.addr).expect("ErrorResponse FATAL 08P01 pgbaton: no start-up packet arrived within 500ms")
	equal(t, "answer", idle.run("select 1"), "1")
}

func TestAFullRouterRefusesLoginsButServesCancels(t *testing.T) {
	r := newRig(t, router.Config{MaxSessions: 1}, postgres)
	c := r.connect("")
	_, err := r.dial("")
	wantError(t, err, "53300", "allows 1")
	cancelSleep(t, c)

	check(t, c.Close(r.ctx))
	await(t, "the session to end", func() bool { return r.Stats().Sessions == 0 })
	r.connect("")
}

func TestRefusedLoginsSayWhy(t *testing.T) {
	server := ownServer(t)
	r := newRig(t, router.Config{}, server)
	_, err := r.dial("dbname=absent")
	wantError(t, err, "3D000", "absent")
	_, err = r.dial("options=-cpgbaton.target=moon")
	wantError(t, err, "22023", `"moon"`)

	check(t, server.Stop(pgtest.Fast))
	check(t, os.WriteFile(filepath.Join(server.DataDir(), "pg_hba.conf"), []byte("host all all all scram-sha-256\n"), 0o600))
	check(t, server.Start())
	_, err = r.dial("password=secret")
	wantError(t, err, "28000", "asks for a password")
}

func TestReplicationIsRelayedAndNeverMoved(t *testing.T) {
	r := newRig(t, router.Config{}, postgres)
	c := r.connect("replication=database")
	r.setDraining(true)
	equal(t, "system", c.run("IDENTIFY_SYSTEM"), query(t, postgres, "select system_identifier from pg_control_system()"))
	moves["planned"](r)
	_, err := c.ReceiveMessage(r.ctx)
	wantError(t, err, "57P01", "replication connection")
}

func TestPostgresOwnProgramsWorkThroughTheRouter(t *testing.T) {
	r, database := newRig(t, router.Config{}, postgres), unique("bench")
	query(t, postgres, "create database "+database)
	defer query(t, postgres, "drop database "+database+" with (force)")
	url := r.url("sslmode=prefer dbname=" + database)
	for _, c := range []struct {
		command []string
		output  string
	}{
		{[]string{"pgbench", "--initialize", "--unlogged-tables", url}, "done"},
		{[]string{"pgbench", "--protocol=prepared", "--client=2", "--transactions=20", url}, "40/40"},
		{[]string{"psql", "-X", "-c", `\lo_import login_test.go`, url}, "lo_import"},
		{[]string{"pg_dump", "--table=pgbench_tellers", url}, "COPY public.pgbench_tellers"},
		{[]string{"pg_basebackup", "--verbose", "--no-sync", "--checkpoint=fast", "-D", t.TempDir() + "/copy", "-d", url}, "completed"},
	} {
		path, err := pgtest.Program(c.command[0])
		check(t, err)
		program := exec.CommandContext(r.ctx, path, c.command[1:]...)
		program.Env = append(os.Environ(), "LC_ALL=C")
		if output, err := program.CombinedOutput(); err != nil || !strings.Contains(string(output), c.output) {
			t.Fatalf("%s: %v\n%s", c.command, err, output)
		}
	}
}
