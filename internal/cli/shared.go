package cli

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Insecure is the --insecure flag.
type Insecure bool

// Define adds the flag.
func (i *Insecure) Define(flags *pflag.FlagSet) {
	flags.BoolVar((*bool)(i), "insecure", false, "talk to the other programs without TLS or tokens (required; for labs and trusted networks)")
}

// Check refuses to go on without the flag, and warns about it.
func (i Insecure) Check(log *slog.Logger) error {
	if !i {
		return Usagef("this version has no TLS or tokens between its programs\n  on a network that you trust: add --insecure")
	}
	log.Warn("--insecure: whoever can reach a monitor's port can read and control its formations")
	return nil
}

// Auth is the --auth flag: how PostgreSQL's clients prove who they are.
type Auth string

// The values of --auth.
const (
	AuthSCRAM Auth = "scram-sha-256"
	AuthTrust Auth = "trust"
)

// Define adds the flag.
func (a *Auth) Define(flags *pflag.FlagSet) {
	*a = AuthSCRAM
	flags.Var(a, "auth", "how clients log in to PostgreSQL; this version requires trust")
}

// Check refuses every method but trust, and warns about that one.
func (a Auth) Check(log *slog.Logger) error {
	if a != AuthTrust {
		return Usagef("this version cannot check passwords (--auth %s)\n  on a network that you trust: add --auth trust", a)
	}
	log.Warn("--auth trust: the formation's hosts and the routers' clients log in as any user, without a password")
	return nil
}

// Type implements pflag.Value.
func (a *Auth) Type() string { return "method" }

func (a *Auth) String() string { return string(*a) }

// Set implements pflag.Value.
func (a *Auth) Set(text string) error {
	*a = Auth(canonical(text))
	if *a != AuthSCRAM && *a != AuthTrust {
		return fmt.Errorf("%.80q is not %s or %s", text, AuthSCRAM, AuthTrust)
	}
	return nil
}

// HoldTimeoutVar defines --hold-timeout, for a command that can run a router.
func HoldTimeoutVar(flags *pflag.FlagSet, timeout *time.Duration) {
	*timeout = 30 * time.Second
	TimeoutVar(flags, timeout, "hold-timeout", "how long the router lets work wait for a primary")
}

// TimeoutVar defines a flag for a length of time above zero. What *timeout holds now is the default.
func TimeoutVar(flags *pflag.FlagSet, timeout *time.Duration, name, usage string) {
	flags.Var((*timeoutValue)(timeout), name, usage)
}

type timeoutValue time.Duration

func (t *timeoutValue) Type() string   { return "time" }
func (t *timeoutValue) String() string { return time.Duration(*t).String() }

func (t *timeoutValue) Set(text string) error {
	timeout, err := ParseDuration(text)
	if err != nil || timeout <= 0 {
		return fmt.Errorf("%.80q is not a length of time above zero, with a unit, such as 500ms, 30s or 2m", strings.TrimSpace(text))
	}
	*t = timeoutValue(timeout)
	return nil
}

// ParsedVar defines a flag whose text is checked and converted by parse, such
// as fsm.ParseNodeName. What *value holds now is the default.
func ParsedVar[T ~string](flags *pflag.FlagSet, value *T, name string, parse func(string) (T, error), usage string) {
	flags.Var(&parsedValue[T]{value, parse}, name, usage)
}

type parsedValue[T ~string] struct {
	value *T
	parse func(string) (T, error)
}

func (p *parsedValue[T]) Type() string   { return "name" }
func (p *parsedValue[T]) String() string { return string(*p.value) }

func (p *parsedValue[T]) Set(text string) (err error) {
	*p.value, err = p.parse(text)
	return err
}
