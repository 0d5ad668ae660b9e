package cli

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
)

// MonitorPort is meant wherever a monitor's address has no port.
const MonitorPort = 7400

// maxMonitors is well above the five of the largest sensible cluster.
const maxMonitors = 32

var hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)

// ParseAddress spells an address as HOST:PORT. With a defaultPort other than 0
// the port may be left out. The host may be empty, as in ":7400", for listening everywhere.
func ParseAddress(text string, defaultPort uint16) (string, error) {
	host, port := splitAddress(strings.ToLower(strings.TrimSpace(text)))
	_, notIP := netip.ParseAddr(host)
	if strings.Contains(text, "/") || host+port == "" || host != "" && notIP != nil && !hostName.MatchString(host) {
		return "", fmt.Errorf("%.80q is not an address: write HOST:PORT, with an IPv6 host in brackets", text)
	}
	if _, onlyDigits := strconv.Atoi(host); onlyDigits == nil && port == "" {
		return "", fmt.Errorf("%q has no host: write HOST:%[2]s, such as 127.0.0.1:%[2]s", text, host)
	}
	if port == "" && defaultPort != 0 {
		port = strconv.Itoa(int(defaultPort))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return "", fmt.Errorf("%.80q needs a port up to 65535: write HOST:PORT", text)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

func splitAddress(text string) (host, port string) {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return host, port
	}
	return strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
}

// AddressVar defines a flag that holds one HOST:PORT, read by ParseAddress.
// What *address holds now is the default; an empty value means "none".
func AddressVar(flags *pflag.FlagSet, address *string, name string, defaultPort uint16, usage string) {
	flags.Var(&addressValue{address, defaultPort}, name, usage)
}

type addressValue struct {
	address     *string
	defaultPort uint16
}

func (a *addressValue) Type() string   { return "host:port" }
func (a *addressValue) String() string { return *a.address }

func (a *addressValue) Set(text string) (err error) {
	if *a.address = strings.TrimSpace(text); *a.address != "" {
		*a.address, err = ParseAddress(text, a.defaultPort)
	}
	return err
}

// MonitorsVar defines --monitor: a list of HOST:PORT without repeats.
func MonitorsVar(flags *pflag.FlagSet, monitors *[]string) {
	flags.Var((*monitorList)(monitors), "monitor", fmt.Sprintf("addresses of the monitors, separated by commas; the port defaults to %d", MonitorPort))
}

type monitorList []string

var _ pflag.SliceValue = (*monitorList)(nil)

func (m *monitorList) Type() string       { return "host:port,..." }
func (m *monitorList) String() string     { return strings.Join(*m, ",") }
func (m *monitorList) GetSlice() []string { return *m }

func (m *monitorList) Set(text string) error {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if err := m.Append(item); err != nil {
			return err
		}
	}
	return nil
}

func (m *monitorList) Append(text string) error {
	address, err := ParseAddress(text, MonitorPort)
	switch {
	case err != nil:
		return err
	case slices.Contains(*m, address):
		return nil
	case len(*m) == maxMonitors:
		return fmt.Errorf("more than %d monitors are listed: a cluster has 1, 3 or 5", maxMonitors)
	}
	*m = append(*m, address)
	return nil
}

func (m *monitorList) Replace(items []string) error {
	*m = nil
	return m.Set(strings.Join(items, ","))
}
