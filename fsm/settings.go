package fsm

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Settings are a formation's, and are changed with [SetFormation].
type Settings struct {
	UnhealthyAfter time.Duration `json:"unhealthy_after"`
	DemoteTimeout  time.Duration `json:"demote_timeout"`
	StallAfter     time.Duration `json:"stall_after"`
	DrainTimeout   time.Duration `json:"drain_timeout"`
	// NumberSyncStandbys is negative while it follows the number of nodes.
	NumberSyncStandbys int   `json:"number_sync_standbys"`
	MaxDataLoss        Bytes `json:"max_data_loss"`
}

const automatic = -1

func defaultSettings() Settings {
	return Settings{
		UnhealthyAfter:     time.Second,
		DemoteTimeout:      5 * time.Second,
		StallAfter:         30 * time.Second,
		DrainTimeout:       3 * time.Second,
		NumberSyncStandbys: automatic,
	}
}

// Setting is a key and its value as an operator types them. Node is empty for a formation's.
type Setting struct {
	Node  NodeName
	Key   string
	Value string
}

// A knob reads and shows one setting of a T.
type knob[T Settings | Node] struct {
	key  string
	want string
	set  func(target *T, text string) bool
	show func(target *T) string
}

var formationKnobs = []knob[Settings]{
	// Three heartbeats.
	durationKnob("unhealthy-after", 300*time.Millisecond, func(s *Settings) *time.Duration { return &s.UnhealthyAfter }),
	// An idle standby answers once a second, and its primary must hear two answers within a lease.
	durationKnob("demote-timeout", 3*time.Second, func(s *Settings) *time.Duration { return &s.DemoteTimeout }),
	durationKnob("stall-after", time.Second, func(s *Settings) *time.Duration { return &s.StallAfter }),
	durationKnob("drain-timeout", 0, func(s *Settings) *time.Duration { return &s.DrainTimeout }),
	{
		key: "number-sync-standbys", want: fmt.Sprintf("a number from 0 to %d, or auto", MaxNodes-1),
		set: func(s *Settings, text string) (ok bool) {
			if text == "auto" {
				s.NumberSyncStandbys = automatic
				return true
			}
			s.NumberSyncStandbys, ok = parseCount(text, MaxNodes-1)
			return ok
		},
		show: func(s *Settings) string {
			if s.NumberSyncStandbys == automatic {
				return "auto"
			}
			return strconv.Itoa(s.NumberSyncStandbys)
		},
	},
	{
		key: "max-data-loss", want: "an amount of WAL, such as 0 or 16MB",
		set:  func(s *Settings, text string) (ok bool) { s.MaxDataLoss, ok = parseBytes(text); return ok },
		show: func(s *Settings) string { return s.MaxDataLoss.exact() },
	},
}

var nodeKnobs = []knob[Node]{
	{
		key: "candidate-priority", want: fmt.Sprintf("a number from 0 to %d", MaxPriority),
		set: func(n *Node, text string) (ok bool) {
			n.CandidatePriority, ok = parseCount(text, MaxPriority)
			return ok
		},
		show: func(n *Node) string { return strconv.Itoa(n.CandidatePriority) },
	},
	{
		key: "replication-quorum", want: "true or false",
		set:  func(n *Node, text string) (ok bool) { n.ReplicationQuorum, ok = parseSwitch(text); return ok },
		show: func(n *Node) string { return strconv.FormatBool(n.ReplicationQuorum) },
	},
}

func durationKnob(key string, least time.Duration, field func(*Settings) *time.Duration) knob[Settings] {
	return knob[Settings]{
		key: key, want: fmt.Sprintf("a time from %s to 1h, with its unit, such as 5s", least),
		set: func(s *Settings, text string) bool {
			value, err := time.ParseDuration(strings.NewReplacer("min", "m", "sec", "s").Replace(text))
			*field(s) = value
			return err == nil && value >= least && value <= time.Hour
		},
		show: func(s *Settings) string { return field(s).String() },
	}
}

// turn sets one key of target from what an operator typed, and returns both in their usual spelling.
func turn[T Settings | Node](knobs []knob[T], target *T, key, value string) (Setting, error) {
	plainKey := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
	plainValue := strings.ToLower(strings.Join(strings.Fields(value), ""))
	var known []string
	for _, k := range knobs {
		if k.key != plainKey {
			known = append(known, k.key)
			continue
		}
		if !k.set(target, plainValue) {
			return Setting{}, refuse(Invalid, "%s cannot be %.80q: give %s", k.key, value, k.want)
		}
		return Setting{Key: k.key, Value: k.show(target)}, nil
	}
	return Setting{}, refuse(Invalid, "there is no setting %.80q: the keys are %s", key, prose(known))
}

func parseCount(text string, most int) (int, bool) {
	count, err := strconv.Atoi(text)
	return count, err == nil && count >= 0 && count <= most
}

func parseSwitch(text string) (on, ok bool) {
	switch text {
	case "true", "on", "yes", "1":
		return true, true
	case "false", "off", "no", "0":
		return false, true
	}
	return false, false
}

// listSettings gives every value in force.
func (f *Formation) listSettings() (list []Setting) {
	inForce := f.Settings
	inForce.NumberSyncStandbys = f.numberSyncStandbys()
	for _, k := range formationKnobs {
		list = append(list, Setting{Key: k.key, Value: k.show(&inForce)})
	}
	for i := range f.Nodes {
		for _, k := range nodeKnobs {
			list = append(list, Setting{Node: f.Nodes[i].Name, Key: k.key, Value: k.show(&f.Nodes[i])})
		}
	}
	return list
}
