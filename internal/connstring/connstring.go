// Package connstring spells the way to a formation as each driver wants it.
// It only makes text, and connects to nothing.
package connstring

import (
	"fmt"
	"net"
	"net/url"
	"strings"
)

// Driver is a family of client libraries that read the same spelling.
type Driver string

// The drivers. Libpq's spelling is also that of psql, pgx and psycopg.
const (
	Libpq  Driver = "libpq"
	JDBC   Driver = "jdbc"
	Npgsql Driver = "npgsql"
)

// ParseDriver checks a name that a user typed.
func ParseDriver(text string) (Driver, error) {
	switch driver := Driver(strings.ToLower(strings.TrimSpace(text))); driver {
	case Libpq, JDBC, Npgsql:
		return driver, nil
	}
	return "", fmt.Errorf("%.80q is not a driver: choose libpq (psql, pgx, psycopg), jdbc or npgsql", text)
}

// Target is a database and the addresses that lead to it.
type Target struct {
	// Addresses are HOST:PORT, with an IPv6 host in brackets.
	Addresses []string
	Database  string
	// Routed says that the address is a router's. Otherwise the driver has to find the primary.
	Routed bool
}

// hostTimeout is how many seconds a driver waits before it tries the next
// node. Libpq takes nothing less. A router gets none: it holds a new
// connection on purpose while the primary changes.
const hostTimeout = "2"

// Spell writes the connection string. Formations have neither TLS nor
// passwords, so it names the superuser: a driver would otherwise send the name
// of the operating system's user, who has no role.
func (d Driver) Spell(target Target) string {
	switch d {
	case JDBC:
		return uri("jdbc:postgresql", target, "targetServerType=primary&connectTimeout="+hostTimeout)
	case Npgsql:
		return npgsql(target)
	default:
		return uri("postgres", target, "target_session_attrs=read-write&connect_timeout="+hostTimeout)
	}
}

func uri(scheme string, target Target, findPrimary string) string {
	options := "sslmode=disable&user=postgres"
	if !target.Routed {
		options = findPrimary + "&" + options
	}
	// Libpq reads "+" as itself and JDBC as a space. Both read "%20" alike.
	database := strings.ReplaceAll(url.QueryEscape(target.Database), "+", "%20")
	return fmt.Sprintf("%s://%s/%s?%s", scheme, strings.Join(target.Addresses, ","), database, options)
}

// npgsql leaves out Target Session Attributes for one host, where the driver refuses it.
func npgsql(target Target) string {
	hosts := strings.Join(target.Addresses, ",")
	place := "Host=" + hosts + ";Target Session Attributes=read-write"
	if host, port, err := net.SplitHostPort(hosts); err == nil && len(target.Addresses) == 1 {
		place = "Host=" + host + ";Port=" + port
	}
	timeout := hostTimeout
	if target.Routed {
		timeout = "0" // no limit, in place of the driver's 15 seconds
	}
	return fmt.Sprintf("%s;Database=%s;Timeout=%s;SSL Mode=Disable;Username=postgres", place, quoteADO(target.Database), timeout)
}

// quoteADO follows the rules of ADO.NET's connection strings.
func quoteADO(value string) string {
	if url.QueryEscape(value) == value {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
}
