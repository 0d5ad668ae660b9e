package fsm

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// FormationName names a formation within a monitor.
type FormationName string

// NodeName names a node within its formation. Two names that differ only in case are the same node.
type NodeName string

// SlotName is what PostgreSQL calls a node: its replication slot and its
// application_name. It is never reused in a formation, and needs no quoting.
type SlotName string

// SlotPrefix starts the name of every slot that pgbaton owns.
const SlotPrefix = "pgbaton_"

// maxNameLength is PostgreSQL's own limit for identifiers.
const maxNameLength = 63

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}$`)
)

// ParseFormationName checks a name that a user typed, and folds its case.
func ParseFormationName(text string) (FormationName, error) {
	name, err := parseName("formation", text)
	return FormationName(strings.ToLower(name)), err
}

// ParseNodeName checks a name that a user typed.
func ParseNodeName(text string) (NodeName, error) {
	name, err := parseName("node", text)
	return NodeName(name), err
}

func parseName(kind, text string) (string, error) {
	name := strings.TrimSpace(text)
	if len(name) > maxNameLength || !namePattern.MatchString(name) {
		return "", fmt.Errorf("%.80q is not a %s name: use 1 to %d letters, digits, dots, dashes and underscores, and start with neither dot nor dash", text, kind, maxNameLength)
	}
	return name, nil
}

func slotName(number int, node NodeName) SlotName {
	plain := strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToLower(string(node)))
	name := fmt.Sprintf("%s%d_%s", SlotPrefix, number, plain)
	return SlotName(name[:min(len(name), maxNameLength)])
}

// Address is where a node's PostgreSQL listens.
type Address struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// Check refuses an address that other hosts could not dial.
func (a Address) Check() error {
	if !hostPattern.MatchString(a.Host) || net.ParseIP(a.Host).IsUnspecified() {
		return fmt.Errorf("%.80q is not a host name or an IP address that other hosts can dial", a.Host)
	}
	if a.Port == 0 {
		return fmt.Errorf("the port of %s must be from 1 to 65535", a.Host)
	}
	return nil
}

// NodeSet is a sorted set of names. Its methods return new sets and never change one.
type NodeSet []NodeName

// Has reports whether name is in the set.
func (s NodeSet) Has(name NodeName) bool { return slices.Contains(s, name) }

func (s NodeSet) with(names ...NodeName) NodeSet {
	union := slices.Concat(s, names)
	slices.Sort(union)
	return slices.Compact(union)
}

func (s NodeSet) without(names ...NodeName) NodeSet {
	return s.where(func(name NodeName) bool { return !slices.Contains(names, name) })
}

func (s NodeSet) where(keep func(NodeName) bool) (kept NodeSet) {
	for _, name := range s {
		if keep(name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// String reads as prose: "a", "a and b", "a, b and c".
func (s NodeSet) String() string {
	words := make([]string, len(s))
	for i, name := range s {
		words[i] = string(name)
	}
	return prose(words)
}

func prose(words []string) string {
	switch len(words) {
	case 0:
		return "nobody"
	case 1:
		return words[0]
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
