package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Monitor is a monitor on a host of its own.
type Monitor struct {
	*Server
	DataDir string
}

// AddMonitor lays out a monitor that will join the others, if there are any.
func (l *Lab) AddMonitor() (*Monitor, error) {
	server, err := l.addServer(l.nextName("monitor"), nil)
	if err != nil {
		return nil, err
	}
	m := &Monitor{Server: server, DataDir: filepath.Join(server.Host.Dir, "monitor")}
	m.With(l.Program("monitor"), "run", "--insecure", "--data-dir", m.DataDir, "--listen", m.Addr())
	if len(l.Monitors) > 0 {
		m.With("--join", l.Monitors[0].Addr())
	}
	l.Monitors = append(l.Monitors, m)
	return m, nil
}

func (l *Lab) nextName(kind string) string {
	for number := 1; ; number++ {
		name := fmt.Sprint(kind, number)
		if _, used := l.names[name]; !used {
			l.names[name] = struct{}{}
			return name
		}
	}
}

// Forget takes a server that was dropped out of the lab's lists, so that it is neither started nor waited for.
func (l *Lab) Forget(s *Server) {
	l.Monitors = slices.DeleteFunc(slices.Clone(l.Monitors), func(m *Monitor) bool { return m.Server == s })
	l.Nodes = slices.DeleteFunc(slices.Clone(l.Nodes), func(n *Node) bool { return n.Server == s })
	l.servers = slices.DeleteFunc(l.servers, func(other *Server) bool { return other == s })
}

// MonitorList is the value of --monitor.
func (l *Lab) MonitorList() string {
	var addresses []string
	for _, m := range l.Monitors {
		addresses = append(addresses, m.Addr())
	}
	return strings.Join(addresses, ",")
}

// Member is a row of ctl show monitors.
type Member struct {
	Address       string
	Leader, Voter bool
}

// Members asks the monitors who they are.
func (l *Lab) Members(ctx context.Context) ([]Member, error) { return show[Member](ctx, l, "monitors") }

// Leader is the monitor that leads now.
func (l *Lab) Leader(ctx context.Context) (*Monitor, error) {
	members, err := l.Members(ctx)
	for _, m := range l.Monitors {
		if slices.Contains(members, Member{Address: m.Addr(), Leader: true, Voter: true}) {
			return m, nil
		}
	}
	return nil, errors.Join(err, errors.New("no monitor leads"))
}

func (l *Lab) monitorsReady(ctx context.Context) error {
	members, err := l.Members(ctx)
	if err != nil {
		return err
	}
	for _, m := range l.Monitors {
		if !slices.ContainsFunc(members, func(member Member) bool { return member.Address == m.Addr() && member.Voter }) {
			return fmt.Errorf("%s is not a voter", m.Name)
		}
	}
	return nil
}
