package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The warden's own network namespace is the switch: each host has a cable to
// it, and it routes between them. No namespace has a default route.
const switchNumber = 254

var errNotIsolated = errors.New("only an isolated lab can do that")

// A link is one direction between two hosts.
type link struct{ from, to int }

func prepareSwitch() error {
	return errors.Join(setNetworkOption("ip_forward", "1"), allowLoopbackOnCables())
}

func allowLoopbackOnCables() error {
	return errors.Join(
		setNetworkOption("conf/all/route_localnet", "1"),
		// A check of the reverse path would make every cut work both ways.
		setNetworkOption("conf/all/rp_filter", "0"),
		setNetworkOption("conf/default/rp_filter", "0"))
}

func setNetworkOption(name, value string) error {
	return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0)
}

// plugIn makes a host's network namespace and connects it to the switch.
func plugIn(number int) (network *os.File, err error) {
	err = onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			network, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err == nil {
		err = addCable(number, network)
	}
	if err == nil {
		err = (&site{network: network}).enter(func() error { return configureHost(number) })
	}
	return network, err
}

func addCable(number int, network *os.File) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = fmt.Sprint("host", number)
	cable := netlink.NewVeth(attributes)
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(network.Fd())
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("adding a veth pair: %w", err)
	}
	return errors.Join(raise(cable, switchNumber), routeDirectly(cable, number))
}

func configureHost(number int) error {
	lo, loErr := netlink.LinkByName("lo")
	eth, ethErr := netlink.LinkByName("eth0")
	if err := errors.Join(loErr, ethErr); err != nil {
		return err
	}
	return errors.Join(
		allowLoopbackOnCables(),
		// lo comes up owning all of 127.0.0.0/8, the other hosts' addresses included.
		netlink.LinkSetUp(lo),
		netlink.AddrDel(lo, &netlink.Addr{IPNet: prefix(net.IPv4(127, 0, 0, 1), 8)}),
		netlink.AddrAdd(lo, &netlink.Addr{IPNet: prefix(net.IPv4(127, 0, 0, 1), 24), Scope: unix.RT_SCOPE_HOST}),
		raise(eth, number),
		routeDirectly(eth, switchNumber),
		netlink.RouteAdd(&netlink.Route{Dst: prefix(hostIP(0), 24), Gw: hostIP(switchNumber)}))
}

func raise(device netlink.Link, number int) error {
	return errors.Join(netlink.AddrAdd(device, &netlink.Addr{IPNet: prefix(hostIP(number), 32)}), netlink.LinkSetUp(device))
}

func routeDirectly(device netlink.Link, to int) error {
	return netlink.RouteAdd(&netlink.Route{LinkIndex: device.Attrs().Index, Dst: prefix(hostIP(to), 32), Scope: netlink.SCOPE_LINK})
}

func prefix(ip net.IP, bits int) *net.IPNet {
	return &net.IPNet{IP: ip.To4(), Mask: net.CIDRMask(bits, 32)}
}

// blackhole is a routing rule that drops the link's packets and tells neither end.
func (l link) blackhole() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Priority, rule.Type = 100, unix.RTN_BLACKHOLE
	rule.Src, rule.Dst = prefix(hostIP(l.from), 32), prefix(hostIP(l.to), 32)
	return rule
}

func (w *warden) cut(l link) error {
	if !w.options.Isolated {
		return errNotIsolated
	}
	if w.cuts[l] {
		return nil
	}
	w.cuts[l] = true
	return netlink.RuleAdd(l.blackhole())
}

func (w *warden) mendCuts() (err error) {
	for l := range w.cuts {
		err = errors.Join(err, netlink.RuleDel(l.blackhole()))
	}
	clear(w.cuts)
	return err
}

func (s *site) socket() (files []*os.File, err error) {
	err = s.enter(func() error {
		descriptor, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			files = append(files, os.NewFile(uintptr(descriptor), "socket"))
		}
		return err
	})
	return files, err
}
