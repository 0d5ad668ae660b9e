package test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

func (c *cluster) ctl(args ...string) string {
	c.t.Helper()
	output, err := c.Ctl(c.ctx, args...)
	c.must(err)
	return output
}

func (c *cluster) tryCtl(args ...string) sandbox.Result {
	c.t.Helper()
	result, err := c.TryCtl(c.ctx, args...)
	c.must(err)
	return result
}

// run runs a program to its end, whatever its exit status.
func (c *cluster) run(host *sandbox.Host, args ...string) sandbox.Result {
	c.t.Helper()
	result, err := c.Run(c.ctx, host, args...)
	c.must(err)
	return result
}

func (c *cluster) succeeded(result sandbox.Result) string {
	c.t.Helper()
	c.must(expect(result.Status == 0, "exit status %d:\n%s%s", result.Status, result.Stdout, result.Stderr))
	return strings.TrimSpace(result.Stdout)
}

// refused wants exit status 1, and an error with the words.
func (c *cluster) refused(result sandbox.Result, words ...string) {
	c.t.Helper()
	c.must(expect(result.Status == 1, "exit status %d, want 1:\n%s", result.Status, result.Stderr), says(result.Stderr, words...))
}

func says(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(strings.ToLower(text), strings.ToLower(word)) {
			return fmt.Errorf("%q is missing from:\n%s", word, text)
		}
	}
	return nil
}

// set changes a setting of the formation, and returns what sets it back.
func (c *cluster) set(key, value, usual string) (undo func()) {
	c.t.Helper()
	c.ctl("set", "formation", key, value)
	return func() { c.unlessFailed("set", "formation", key, usual) }
}

func (c *cluster) setPriority(n *lab.Node, priority string) (undo func()) {
	c.t.Helper()
	c.ctl("set", "node", "--name", n.Name, "candidate-priority", priority)
	return func() { c.unlessFailed("set", "node", "--name", n.Name, "candidate-priority", "50") }
}

func (c *cluster) unlessFailed(args ...string) {
	if !c.t.Failed() {
		c.ctl(args...)
	}
}

func (c *cluster) switchOverTo(n *lab.Node) {
	c.t.Helper()
	if c.primary() != n {
		c.ctl("perform", "switchover", "--to", n.Name)
		c.mend()
	}
	c.wantPrimary(n)
}

// awaitFinding waits until ctl show state has the words below its table, which names every node anyway.
func (c *cluster) awaitFinding(words ...string) {
	c.t.Helper()
	c.await(func() error {
		output, err := c.Ctl(c.ctx, "show", "state")
		_, findings, _ := strings.Cut(output, "\n\n")
		return errors.Join(err, says(findings, words...))
	})
}

func (c *cluster) state(n *lab.Node) (state lab.NodeState) {
	c.t.Helper()
	c.await(func() error {
		states, err := c.State(c.ctx)
		at := slices.IndexFunc(states, func(s lab.NodeState) bool { return s.Name == n.Name })
		if at >= 0 {
			state = states[at]
		}
		return errors.Join(err, expect(at >= 0, "%s is not listed", n.Name))
	})
	return state
}

func (c *cluster) awaitUnhealthy(n *lab.Node) {
	c.t.Helper()
	c.await(func() error { return expect(!c.state(n).Healthy, "%s is still healthy", n.Name) })
}

func (c *cluster) history() (events []lab.Event) {
	c.t.Helper()
	c.await(func() (err error) { events, err = c.Events(c.ctx); return err })
	return events
}

func (c *cluster) forgetEvents() {
	c.t.Helper()
	for _, event := range c.history() {
		c.mark = event.Revision
	}
}

// events lists those of a type, with the words, that the scenario has caused.
func (c *cluster) events(kind fsm.EventType, words ...string) []lab.Event {
	c.t.Helper()
	return slices.DeleteFunc(c.history(), func(e lab.Event) bool {
		return e.Revision <= c.mark || e.Type != kind || says(e.Description, words...) != nil
	})
}

func (c *cluster) awaitEvent(kind fsm.EventType, words ...string) {
	c.t.Helper()
	c.await(func() error { return expect(len(c.events(kind, words...)) > 0, "no event %s with %q", kind, words) })
}

func (c *cluster) wantNoEvent(kinds ...fsm.EventType) {
	c.t.Helper()
	for _, kind := range kinds {
		if events := c.events(kind); len(events) > 0 {
			c.t.Fatalf("unwanted event: %+v", events[0])
		}
	}
}

func (c *cluster) wantNoFailover() {
	c.t.Helper()
	c.wantNoEvent("PrimaryLost", "BatonGranted")
}
