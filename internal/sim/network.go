package sim

import "time"

// A place is an end of a link: the monitor, or a host counted from 1.
type place int

const (
	monitorPlace place = 0
	maxPlaces    place = 8
)

// network loses, delays and reorders messages. A link can be cut in one direction alone.
type network struct {
	world *world
	// cuts counts the faults that hold each link down.
	cuts [maxPlaces][maxPlaces]int
	// slow counts the faults that make messages to and from a place take up to maxDelay.
	slow [maxPlaces]int
}

// maxDelay is within the margin that the demote timeout allows for a late reply.
const maxDelay = 400 * time.Millisecond

func (n *network) passes(from, to place) bool { return n.cuts[from][to] == 0 }

func (n *network) connects(a, b place) bool { return n.passes(a, b) && n.passes(b, a) }

func (n *network) send(from, to place, deliver func()) {
	if !n.passes(from, to) {
		return
	}
	delay := n.world.between(200*time.Microsecond, 2*time.Millisecond)
	if n.slow[from]+n.slow[to] > 0 {
		delay = n.world.between(delay, maxDelay)
	}
	n.world.after(delay, deliver)
}

// sever cuts the link in both directions for a change of 1, and mends it for -1.
func (n *network) sever(a, b place, change int) {
	n.cuts[a][b] += change
	n.cuts[b][a] += change
}

func (n *network) isolate(p place, change int) {
	for other := range maxPlaces {
		if other != p {
			n.sever(p, other, change)
		}
	}
}
