package test

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab"
)

// A mistake is a command that must be refused with the cause and the next step.
type mistake struct {
	name        string
	command     []string
	cause, next string
}

func TestBadInputIsExplainedAndChangesNothing(t *testing.T) {
	c := layOut(t, lab.Spec{Monitors: 1, Nodes: 1})
	nowhere := net.JoinHostPort("127.0.0.1", c.sparePort())
	stray := c.addNode(lab.DefaultFormation)
	stray.Args[slices.Index(stray.Args, c.MonitorList())] = nowhere
	c.must(stray.Start()) // It is patient, so it waits beside the other scenarios.
	c.Forget(stray.Server)
	c.mend()

	dir := filepath.Join(c.App.Dir, "mistakes")
	c.must(c.Mkdir(dir), c.Mkdir(filepath.Join(dir, "photos")), c.WriteFile(filepath.Join(dir, "photos", "holiday.jpg"), []byte("text"), 0o600))
	c.succeeded(c.run(c.App, c.PGProgram("initdb"), "--no-sync", "-D", filepath.Join(dir, "foreign")))
	for _, m := range slices.Concat(serverMistakes(c, dir), ctlMistakes(c, nowhere)) {
		c.scenario(m.name, func(c *cluster) {
			files, history := c.listing(dir), c.history()
			c.refused(c.run(c.App, m.command...), m.cause, m.next)
			c.must(expect(slices.Equal(c.listing(dir), files), "files have changed"))
			c.must(expect(len(c.history()) == len(history), "the history has grown"))
		})
	}
	c.scenario("bytes that are not PostgreSQL on the port of a router", garbageForTheRouter)
	c.scenario("a keeper whose monitor cannot be reached", func(c *cluster) {
		status, err := stray.Wait(c.ctx)
		c.must(err, expect(status == 1, "exit status %d", status), says(stray.Log(), "gave up", nowhere, "--monitor"))
		c.must(expect(len(c.listing(stray.Host.Dir)) == 0, "the keeper left %v", c.listing(stray.Host.Dir)))
	})
}

func serverMistakes(c *cluster, dir string) []mistake {
	node, monitor, fresh, port := c.Nodes[0], c.Monitors[0], filepath.Join(dir, "fresh"), c.sparePort()
	like := func(s *lab.Server, flags ...string) []string { return slices.Concat(s.Args, flags) }
	keeper := func(flags ...string) []string {
		return append(like(node.Server, "--name", "other", "--pgport", port, "--pgdata", fresh, "--state-dir", fresh+".state"), flags...)
	}
	return []mistake{
		{"a taken port for a monitor", like(monitor.Server, "--data-dir", fresh), "port is taken", "--listen"},
		{"a taken port for PostgreSQL", keeper("--pgport", strconv.Itoa(c.Router.Port)), "in use", "--pgport"},
		{"a taken port for a router", like(c.Router.Server), "in use", "--listen"},
		{"a taken port for the router of a keeper", keeper("--router", c.Router.Addr()), "in use", "--router"},
		{"a PGDATA that holds something else", keeper("--pgdata", filepath.Join(dir, "photos")), "holiday.jpg", "--pgdata"},
		{"a PGDATA that holds another cluster", keeper("--pgdata", filepath.Join(dir, "foreign")), "another cluster", "--pgdata"},
		{"a second keeper with the same flags", like(node.Server), "another keeper", "stop it"},
		{"a second keeper on one PGDATA", keeper("--pgdata", node.PGData), "another keeper", "--pgdata"},
		{"a second keeper with the same name", keeper("--name", node.Name), "already has a node", "--name"},
		{"a second monitor on one directory", like(monitor.Server, "--listen", "127.0.0.1:"+port), "another monitor", "--data-dir"},
	}
}

func ctlMistakes(c *cluster, nowhere string) []mistake {
	ctl := func(args ...string) []string {
		return append([]string{c.Program("ctl"), "--insecure", "--monitor", c.MonitorList()}, args...)
	}
	return []mistake{
		{"a switchover to an unknown node", ctl("perform", "switchover", "--to", "nobody"), "nobody", c.Nodes[0].Name},
		{"dropping an unknown node", ctl("drop", "node", "--name", "nobody"), "nobody", c.Nodes[0].Name},
		{"a setting of an unknown node", ctl("set", "node", "--name", "nobody", "candidate-priority", "1"), "nobody", c.Nodes[0].Name},
		{"the state of an unknown formation", ctl("show", "state", "--formation", "nothing"), "nothing", "ctl show state"},
		{"a switchover in an unknown formation", ctl("perform", "switchover", "--formation", "nothing"), "nothing", "ctl show state"},
		{"a switchover with no standby", ctl("perform", "switchover"), "no standby", "start a keeper"},
		{"a failover with no standby", ctl("perform", "failover"), "no standby", "ctl show state"},
		{"ctl with a monitor that cannot be reached", []string{c.Program("ctl"), "show", "state", "--insecure", "--monitor", nowhere}, nowhere, "--monitor"},
	}
}

// listing names everything below dir, and gives the size and age of each file.
func (c *cluster) listing(dir string) (lines []string) {
	c.t.Helper()
	c.must(fs.WalkDir(os.DirFS(c.Inside(dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err == nil && !info.IsDir() {
			path = fmt.Sprint(path, info.Size(), info.ModTime())
		}
		lines = append(lines, path)
		return err
	}))
	return lines
}

func garbageForTheRouter(c *cluster) {
	w := c.write()
	for _, garbage := range []string{"GET / HTTP/1.1\r\n\r\n", "SSH-2.0-OpenSSH\r\n", "\xff\xff\xff\xff\xff\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x00\x00"} {
		conn, err := c.App.Dial(c.ctx, "tcp", c.Router.Addr())
		c.must(err)
		_, err = io.WriteString(conn, garbage)
		c.must(err, conn.SetDeadline(time.Now().Add(lab.Patience)))
		answer, err := io.ReadAll(conn)
		c.must(err, conn.Close(), says(string(answer), "08P01", "PostgreSQL's protocol"))
	}
	w.auditUnnoticed()
}
