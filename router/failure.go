package router

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// SQLSTATE codes.
const (
	codeOutcomeUnknown    = "08007"
	codeProtocolViolation = "08P01"
	codeNotSupported      = "0A000"
	codeInvalidValue      = "22023"
	codeNotAuthorized     = "28000"
	codeNotApplied        = "40001"
	codeTooManyClients    = "53300"
	codeCanceled          = "57014"
	codeAdminShutdown     = "57P01"
	codeCrashShutdown     = "57P02"
	codeCannotConnectNow  = "57P03"
)

type severity string

const (
	severityError severity = "ERROR"
	severityFatal severity = "FATAL"
)

// A failure is an error for a client to see, from the router or from a server.
type failure pgproto3.ErrorResponse

func (f *failure) Error() string { return f.Message + " (SQLSTATE " + f.Code + ")" }

func (f *failure) encode(level severity) []byte {
	response := pgproto3.ErrorResponse(*f)
	response.Severity, response.SeverityUnlocalized = string(level), string(level)
	return encode(nil, &response)
}

func newFailure(code, message, hint string) *failure {
	// A zero byte in a quoted name or reason would end the field early.
	return &failure{Code: code, Message: "pgbaton: " + strings.ReplaceAll(message, "\x00", " "), Hint: hint}
}

func decodeFailure(m message) *failure {
	var response pgproto3.ErrorResponse
	if err := response.Decode(m.body()); err != nil {
		return newFailure(codeProtocolViolation, "the server sent an error that cannot be read", "See the server's log.")
	}
	return (*failure)(&response)
}

// Reasons for a session to end about which its client is told nothing more.
var (
	errClientLeft = errors.New("the client left")
	errServerDone = errors.New("the server ended the session")
)

var (
	errShutdown = newFailure(codeAdminShutdown, "the router is shutting down", "Connect again.")
	errCanceled = &failure{Code: codeCanceled, Message: "canceling statement due to user request",
		Detail: "The statement was waiting in pgbaton for a server and was not run."}
	errUnreplicated = outcomeUnknown("a commit was interrupted while it waited for a standby, so a failover may undo it")
)

func protocolViolation(format string, args ...any) *failure {
	return newFailure(codeProtocolViolation, fmt.Sprintf(format, args...), "This port speaks PostgreSQL's protocol, version 3, without TLS.")
}

func tooManyClients(limit int) *failure {
	return newFailure(codeTooManyClients, fmt.Sprintf("too many clients: this router allows %d", limit),
		"Close idle connections, or use another router.")
}

func notApplied(why string) *failure {
	return newFailure(codeNotApplied, why+"; the transaction was not applied", "Run the transaction again.")
}

func outcomeUnknown(why string) *failure {
	return newFailure(codeOutcomeUnknown, why+"; the outcome of the transaction is unknown",
		"Connect again, and check whether it was applied before you repeat it.")
}

func cannotMove(why string) *failure {
	return newFailure(codeAdminShutdown, "the session's server is gone and the session cannot move: "+why,
		"Connect again and set the session up anew.")
}

// fail counts and logs an error that a missing or lost server has caused.
func (s *session) fail(f *failure) *failure {
	s.router.failed.Add(1)
	s.router.config.Logger.Warn("a client gets an error", "client", s.conn.RemoteAddr().String(), "code", f.Code, "error", f.Message)
	return f
}
