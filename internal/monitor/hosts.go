package monitor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/eventlog"
	"github.com/pgbaton/pgbaton/internal/pause"
)

const (
	// lookUpInterval is how long the addresses behind a monitor's name are trusted.
	lookUpInterval = time.Minute
	lookUpTimeout  = 5 * time.Second
	// maxHostAddresses bounds the addresses that are admitted for one name.
	maxHostAddresses = 8
)

// locateMembers keeps the monitors' hosts known, in the background, so that no decision waits for DNS.
func (r *reign) locateMembers() {
	var located []eventlog.Member
	for lookedUp := (time.Time{}); r.life.Err() == nil; pause.For(r.life, pulseInterval) {
		members := r.m.log.Members()
		if slices.Equal(members, located) && time.Since(lookedUp) < lookUpInterval {
			continue
		}
		located, lookedUp = members, time.Now()
		if hosts := lookUp(r.life, members); !slices.Equal(hosts, *r.hosts.Swap(&hosts)) {
			for _, f := range r.m.allFormations() {
				f.undecided.ring()
			}
		}
	}
}

// lookUp leaves out a name that does not resolve. It is tried again next time.
func lookUp(ctx context.Context, members []eventlog.Member) (hosts []netip.Addr) {
	for _, member := range members {
		host, _, _ := net.SplitHostPort(member.Address)
		attempt, cancel := context.WithTimeout(ctx, lookUpTimeout)
		found, _ := net.DefaultResolver.LookupNetIP(attempt, "ip", host)
		cancel()
		hosts = append(hosts, found[:min(len(found), maxHostAddresses)]...)
	}
	slices.SortFunc(hosts, netip.Addr.Compare)
	return slices.Compact(hosts)
}

// callerHost is where a call comes from.
func callerHost(ctx context.Context) netip.Addr {
	if caller, known := peer.FromContext(ctx); known {
		if address, tcp := caller.Addr.(*net.TCPAddr); tcp {
			return address.AddrPort().Addr().Unmap()
		}
	}
	return netip.Addr{}
}

func unspecified(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// checkAddress refuses a HOST:PORT that others could not dial.
func checkAddress(address string) error {
	host, portText, err := net.SplitHostPort(address)
	port, errPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || errPort != nil {
		return fmt.Errorf("%.80q is not a HOST:PORT that other hosts can dial", address)
	}
	return fsm.Address{Host: host, Port: uint16(port)}.Check()
}
