package postgres

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/durable"
)

const (
	hbaFile  = "pg_hba.conf"
	hbaBegin = "# BEGIN pgbaton: the keeper rewrites this block. Your lines go above or below it.\n"
	hbaEnd   = "# END pgbaton\n"
	newHBA   = "# TYPE DATABASE USER ADDRESS METHOD; the first line that matches decides.\n"

	resolveInterval = 5 * time.Second
	resolveTimeout  = 2 * time.Second
)

var (
	hbaBlockPattern = regexp.MustCompile(`(?ms)^# BEGIN pgbaton.*?^# END pgbaton[^\n]*\n?`)
	hbaHostPattern  = regexp.MustCompile(`(?m)^host all all (\S+)/\d+ trust # (\S+)`)
)

// addressBook has the addresses of hosts, by the name that they were admitted under.
type addressBook map[string][]netip.Addr

// admission is who may connect. PostgreSQL gets addresses only, so that no login waits for DNS.
type admission struct {
	changed chan struct{}
	writing sync.Mutex // held across the disk, which Admit must not wait for

	mutex    sync.Mutex
	hosts    []string // nil until Admit is called
	resolved addressBook
}

// Admit says which hosts may connect, besides this one. Configure, Start and KeepAdmitting carry that out.
func (s *Server) Admit(hosts []string) {
	a := &s.admission
	sorted := slices.Compact(append([]string{}, slices.Sorted(slices.Values(hosts))...))
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.hosts == nil || !slices.Equal(a.hosts, sorted) {
		a.hosts = sorted
		nudge(a.changed)
	}
}

func (a *admission) current() ([]string, addressBook) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.hosts, a.resolved
}

// KeepAdmitting has pg_hba.conf follow the admitted hosts and their addresses, until ctx ends.
func (s *Server) KeepAdmitting(ctx context.Context, result func(error)) {
	for ctx.Err() == nil {
		s.admission.resolve(ctx)
		result(s.refreshHBA())
		select {
		case <-ctx.Done():
		case <-s.admission.changed:
		case <-time.After(resolveInterval):
		}
	}
}

func (a *admission) resolve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	hosts, _ := a.current()
	found := make([][]netip.Addr, len(hosts))
	var lookups sync.WaitGroup
	for i, host := range hosts {
		lookups.Go(func() { found[i], _ = net.DefaultResolver.LookupNetIP(ctx, "ip", host) })
	}
	lookups.Wait()
	book := addressBook{}
	for i, host := range hosts {
		book[host] = found[i]
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.resolved = book
}

// refreshHBA brings a running server's pg_hba.conf up to date with the addresses known now.
func (s *Server) refreshHBA() error {
	if !s.Running() {
		return nil
	}
	return s.writeHBA()
}

func (s *Server) writeHBA() error {
	s.admission.writing.Lock()
	defer s.admission.writing.Unlock()
	old, err := os.ReadFile(s.dataPath(hbaFile))
	if err != nil {
		return err
	}
	hosts, resolved := s.admission.current()
	content := withHBABlock(string(old), hosts, resolved)
	if content == string(old) {
		return nil
	}
	defer s.Reload()
	return durable.WriteFile(s.dataPath(hbaFile), []byte(content))
}

// withHBABlock replaces our block where it stands, or puts it first. A name that
// does not resolve now keeps the addresses that it had; nil hosts keep the hosts too.
func withHBABlock(file string, hosts []string, resolved addressBook) string {
	at := append(hbaBlockPattern.FindStringIndex(file), 0, 0)
	former := addressesIn(file[at[0]:at[1]])
	if hosts == nil {
		hosts = slices.Sorted(maps.Keys(former))
	}
	var block strings.Builder
	block.WriteString(hbaBegin + "local all " + superuser + " trust\n")
	block.WriteString("host all all samehost trust\nhost replication " + superuser + " samehost trust\n")
	for _, host := range hosts {
		for _, address := range addressesOf(host, resolved, former) {
			network := netip.PrefixFrom(address, address.BitLen())
			fmt.Fprintf(&block, "host all all %s trust # %s\nhost replication %s %[1]s trust\n", network, host, superuser)
		}
	}
	return file[:at[0]] + block.String() + hbaEnd + file[at[1]:]
}

func addressesOf(host string, resolved, former addressBook) (addresses []netip.Addr) {
	if (fsm.Address{Host: host, Port: 1}).Check() != nil {
		return nil
	}
	found := resolved[host]
	if address, err := netip.ParseAddr(host); err == nil {
		found = []netip.Addr{address}
	} else if len(found) == 0 {
		found = former[host]
	}
	for _, address := range found {
		addresses = append(addresses, address.Unmap().WithZone(""))
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func addressesIn(block string) addressBook {
	book := addressBook{}
	for _, match := range hbaHostPattern.FindAllStringSubmatch(block, -1) {
		if address, err := netip.ParseAddr(match[1]); err == nil {
			book[match[2]] = append(book[match[2]], address)
		}
	}
	return book
}
