package connstring_test

import (
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgbaton/pgbaton/internal/connstring"
	"github.com/pgbaton/pgbaton/internal/pgtest"
)

const oddName = `my "db"+é/?;=&%20@'`

func TestEachDriverHasItsSpelling(t *testing.T) {
	pair := connstring.Target{Addresses: []string{"a:5432", "[::1]:5433"}, Database: `my "db";+`}
	router := connstring.Target{Addresses: []string{"[::1]:6432"}, Database: "app", Routed: true}
	for _, c := range []struct {
		driver connstring.Driver
		target connstring.Target
		want   string
	}{
		{connstring.Libpq, pair, "postgres://a:5432,[::1]:5433/my%20%22db%22%3B%2B?target_session_attrs=read-write&connect_timeout=2&sslmode=disable&user=postgres"},
		{connstring.Libpq, router, "postgres://[::1]:6432/app?sslmode=disable&user=postgres"},
		{connstring.JDBC, pair, "jdbc:postgresql://a:5432,[::1]:5433/my%20%22db%22%3B%2B?targetServerType=primary&connectTimeout=2&sslmode=disable&user=postgres"},
		{connstring.Npgsql, pair, `Host=a:5432,[::1]:5433;Target Session Attributes=read-write;Database="my ""db"";+";Timeout=2;SSL Mode=Disable;Username=postgres`},
		{connstring.Npgsql, router, "Host=::1;Port=6432;Database=app;Timeout=0;SSL Mode=Disable;Username=postgres"},
	} {
		if got := c.driver.Spell(c.target); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.driver, got, c.want)
		}
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestDriversFindThePrimaryPastEveryKindOfBadHost(t *testing.T) {
	primary := must(pgtest.New())(t)
	defer primary.Close()
	must(primary.Query("CREATE DATABASE " + pgx.Identifier{oddName}.Sanitize()))(t)
	standby := must(primary.NewStandby())(t)
	defer standby.Close()
	// The kernel completes the handshake, as for a frozen server, and nobody ever answers.
	silent := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	// A label this long fails to resolve without a name server being asked.
	unresolved := strings.Repeat("x", 64) + ".invalid:5432"

	uri := connstring.Libpq.Spell(connstring.Target{
		Addresses: []string{unresolved, silent.Addr().String(), standby.Addr(), primary.Addr()}, Database: oddName,
	})
	const query = "SELECT format('%s %s', current_database(), pg_is_in_recovery())"
	var answers [2]string
	answers[0] = strings.TrimSpace(string(must(exec.CommandContext(t.Context(), must(pgtest.Program("psql"))(t), "-XAtc", query, uri).Output())(t)))
	conn := must(pgx.Connect(t.Context(), uri))(t)
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), query).Scan(&answers[1]); err != nil {
		t.Fatal(err)
	}
	if want := oddName + " f"; !slices.Equal(answers[:], []string{want, want}) {
		t.Errorf("psql and pgx got %q, want %q", answers, want)
	}
}
