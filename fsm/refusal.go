package fsm

import "fmt"

// Grounds sorts refusals, so that a caller can choose a status code.
type Grounds int

const (
	// Invalid means that the request can never succeed as it is written.
	Invalid Grounds = iota + 1
	// Unknown means that it names a node or a formation that does not exist.
	Unknown
	// NotNow means that the formation's present state forbids it.
	NotNow
	// TryAgain means that what forbids it passes by itself.
	TryAgain
)

// Refusal is the error of every command. It names the cause and the next step.
type Refusal struct { //nolint:errname // "refusal" is the word that operators and docs use
	Grounds Grounds
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refuse(grounds Grounds, format string, args ...any) error {
	return &Refusal{grounds, fmt.Sprintf(format, args...)}
}

// ctl spells a command for this formation.
func (f *Formation) ctl(command string) string {
	if f.Name == "default" {
		return "ctl " + command
	}
	return fmt.Sprintf("ctl %s --formation %s", command, f.Name)
}
