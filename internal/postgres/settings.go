package postgres

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
)

const (
	mainFile     = "postgresql.conf"
	autoFile     = "postgresql.auto.conf"
	settingsFile = "pgbaton.conf"
	includeLine  = "include '" + settingsFile + "'"

	// stampSetting changes with every write of the file, so a session can tell that it has read it.
	stampSetting = "pgbaton.settings_stamp"
)

// Settings are the ones that follow a node's role.
type Settings struct {
	Upstream fsm.Address  // zero: detached
	Slot     fsm.SlotName // the slot on the upstream, and the name that the node acknowledges under
	Quorum   Quorum
	Hurry    bool // an election waits for replay, although there is an upstream
	Hidden   bool // clients must read nothing
}

func (s Settings) detached() bool { return s.Upstream == fsm.Address{} }

// Quorum has each commit wait for K of Members. With K zero nothing waits.
type Quorum struct {
	K       int
	Members []fsm.SlotName
}

func (q Quorum) String() string {
	if q.K == 0 {
		return ""
	}
	names := make([]string, len(q.Members))
	for i, member := range q.Members {
		names[i] = string(member)
	}
	// An empty list is a syntax error. With no members, commits wait for a name that nobody has.
	return fmt.Sprintf("ANY %d (%s)", q.K, cmp.Or(strings.Join(names, ", "), fsm.SlotPrefix+"nobody"))
}

type setting struct{ name, value string }

// tunable settings give way to any value of the operator's.
var tunable = []setting{
	{"wal_receiver_timeout", "10s"},
	{"wal_sender_timeout", "10s"},
	{"wal_retrieve_retry_interval", "200ms"},
	{"wal_keep_size", "1GB"},
	{"max_slot_wal_keep_size", "16GB"},
	{"max_wal_senders", "80"}, // 32 nodes that stream or clone, a connection from each one's keeper, and some to spare
	{"max_replication_slots", "48"},
}

// hidden makes a server in recovery refuse every query. A line in pg_hba.conf would
// refuse the login instead, at which libpq gives up on the other hosts of its list.
var hidden = []setting{{"default_transaction_isolation", "serializable"}}

// hurried settings keep queries and delays from holding up replay, which an election waits for.
var hurried = []setting{
	{"max_standby_archive_delay", "0"},
	{"max_standby_streaming_delay", "0"},
	{"recovery_min_apply_delay", "0"},
}

// fixed are the settings that safety rests on and that never change.
func (s *Server) fixed() []setting {
	return []setting{
		{"port", strconv.Itoa(int(s.config.Port))},
		{"unix_socket_directories", `"` + strings.ReplaceAll(s.socketDir, `"`, `""`) + `"`},
		{"restart_after_crash", "off"},
		{"hot_standby", "on"},
		{"wal_log_hints", "on"},
		{"synchronous_commit", "on"},
		{"fsync", "on"},
		{"full_page_writes", "on"},
		{"recovery_target_timeline", "latest"},
		{"wal_receiver_status_interval", "1s"}, // a primary's lease counts on these replies
	}
}

func (s Settings) role() []setting {
	var upstream, slot string
	if !s.detached() {
		upstream, slot = conninfo(s.Upstream, string(s.Slot))+libpqLiveness, string(s.Slot)
	}
	return []setting{{"primary_conninfo", upstream}, {"primary_slot_name", slot}, {"synchronous_standby_names", s.Quorum.String()}}
}

// writeSettings returns the stamp of the file that it wrote.
func (s *Server) writeSettings(settings Settings) (string, error) {
	main, err := s.includeSettings()
	if err != nil {
		return "", err
	}
	stamp := rand.Text()
	var file strings.Builder
	file.WriteString("# Written by the pgbaton keeper, which undoes any edit.\n")
	writeSection(&file, "Failover rests on these. Do not override them.", append(s.fixed(), settings.role()...))
	writeSection(&file, "To change these, use postgresql.conf or ALTER SYSTEM.", unsetIn(main, tunable))
	writeSection(&file, "From the keeper's flags.", []setting{{"listen_addresses", strings.Join(s.config.Listen, ",")}})
	if settings.Hidden {
		writeSection(&file, "This former primary may hold commits that no quorum has, so it refuses queries.", hidden)
	}
	if settings.detached() || settings.Hurry {
		writeSection(&file, "Replay must not wait, because an election may be waiting for it.", hurried)
	}
	writeSection(&file, "Tells the keeper when a reload has taken effect.", []setting{{stampSetting, stamp}})
	return stamp, durable.WriteFile(s.dataPath(settingsFile), []byte(file.String()))
}

func writeSection(file *strings.Builder, comment string, settings []setting) {
	fmt.Fprintf(file, "\n# %s\n", comment)
	for _, s := range settings {
		fmt.Fprintf(file, "%s = %s\n", s.name, quoted(s.value))
	}
}

// quoted spells text as a value in a settings file.
func quoted(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`).Replace(text) + "'"
}

// includeSettings sees that postgresql.conf includes our file, and returns its settings.
func (s *Server) includeSettings() ([]setting, error) {
	content, err := os.ReadFile(s.dataPath(mainFile))
	if err != nil {
		return nil, err
	}
	settings := parseSettings(string(content))
	if _, included := afterInclude(settings); included {
		return settings, nil
	}
	return settings, durable.WriteFile(s.dataPath(mainFile), append(content, "\n"+includeLine+"\n"...))
}
