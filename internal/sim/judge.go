package sim

import (
	"slices"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
)

type commit struct {
	record                 *record
	host                   *host
	sentAt, acknowledgedAt time.Duration
}

// judge holds the promises against what the servers really did. It never asks the rules for their opinion.
type judge struct {
	world *world
	// kept lists the acknowledged commits that have not been given up.
	kept []*commit
	// reigns lists each time that a server became writable.
	reigns []reign

	// forcedUpTo is the last timeline whose commits an operator agreed to lose.
	forcedUpTo fsm.Timeline
	// lossAllowed is set by max-data-loss.
	lossAllowed bool
	// alone lists the timelines on which a primary has gone without a synchronous standby.
	alone []fsm.Timeline

	acks         int
	lastAckAt    time.Duration
	longestPause time.Duration
}

type reign struct {
	host  *host
	start *record
	at    time.Duration
}

func (j *judge) mayLose(c *commit) bool {
	return c.record.Timeline <= j.forcedUpTo || j.lossAllowed && slices.Contains(j.alone, c.record.Timeline)
}

func (j *judge) acknowledged(c *commit) {
	w := j.world
	for _, later := range j.reigns {
		switch {
		case later.start.Timeline <= c.record.Timeline:
		case c.sentAt > later.at:
			w.violate("two primaries: %s acknowledged a write that it got after %s had become writable", c.host.name, later.host.name)
		case !later.start.contains(c.record) && !j.mayLose(c):
			w.violate("lost commit: %s acknowledged %s, which %s lacked when it was promoted", c.host.name, c.record.Position, later.host.name)
		}
	}
	if w.trace != nil {
		w.tell("%s: acknowledges %s", c.host.name, c.record.Position)
	}
	c.acknowledgedAt = w.now
	j.kept = append(j.kept, c)
	j.longestPause = max(j.longestPause, w.now-j.lastAckAt)
	j.acks, j.lastAckAt = j.acks+1, w.now
}

func (j *judge) becameWritable(h *host) {
	start := h.server.wal
	for _, earlier := range j.reigns {
		if start.Timeline > 1 && earlier.start.Timeline == start.Timeline {
			j.world.violate("%s and %s both made timeline %d", earlier.host.name, h.name, start.Timeline)
		}
	}
	// A founder or a promotion that was overtaken by a later one harms nobody unless it acknowledges.
	overtaken := slices.ContainsFunc(j.reigns, func(r reign) bool { return r.start.Timeline > start.Timeline })
	j.reigns = append(j.reigns, reign{h, start, j.world.now})
	if !overtaken && start.Timeline > 1 && start.Timeline >= j.world.monitor.formation.Reign.Timeline {
		j.heldBy(h)
	}
}

// heldBy checks that a primary has every acknowledged commit.
func (j *judge) heldBy(h *host) {
	j.kept = slices.DeleteFunc(j.kept, func(c *commit) bool {
		if h.server.wal.contains(c.record) {
			return false
		}
		if !j.mayLose(c) {
			j.world.violate("lost commit: %s is the primary and lacks %s, which %s acknowledged", h.name, c.record.Position, c.host.name)
		}
		return true
	})
}

// replacingData checks that a rewind or a clone takes no acknowledged commit from a node.
func (j *judge) replacingData(h *host, replacement *record) {
	for _, c := range j.kept {
		if h.server.wal.contains(c.record) && !replacement.contains(c.record) && !j.mayLose(c) {
			j.world.violate("destroyed data: %s gives up %s, which was acknowledged", h.name, c.record.Position)
		}
	}
}

// settled reports whether the formation says that it is whole, and really is.
func (j *judge) settled() bool {
	w := j.world
	if w.monitor.absent > 0 || !w.monitor.formation.Reign.Writable || w.monitor.formation.Election != nil {
		return false
	}
	status := w.monitor.status()
	if !status.Settled || w.now-j.lastAckAt > heartbeat {
		return false
	}
	primary := &w.host(status.Primary).server
	return primary.state == fsm.ServerWritable && !slices.ContainsFunc(status.Nodes, func(n fsm.NodeStatus) bool {
		s := &w.host(n.Name).server
		return n.Assigned == fsm.Secondary && (!s.receiver.streaming || s.receiver.upstream != status.Primary || !primary.wal.contains(s.wal))
	})
}
