package test

import (
	"context"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

const loadTime = 10 * time.Minute

var tpsPattern = regexp.MustCompile(`tps = ([0-9.]+)`)

// BenchmarkFullLoad fails if a machine that is merely overloaded causes a
// failover or a client error, at the default settings.
func BenchmarkFullLoad(b *testing.B) {
	c := start(b, threeMonitors)
	c.pgbench("--initialize", "--scale=40", "--quiet")
	c.mend()
	c.forgetEvents()
	// Checkpoints follow each other without a break, each spread over most of two minutes.
	for _, n := range c.Nodes {
		c.configure(n, "checkpoint_timeout", "2min")
	}
	for b.Loop() {
		stop := c.keepCoresBusy()
		report := c.pgbench("--client=16", "--jobs=2", "--time="+strconv.Itoa(int(loadTime.Seconds())))
		stop()
		c.wantNoFailover()
		tps, err := strconv.ParseFloat(tpsPattern.FindStringSubmatch(report)[1], 64)
		c.must(err)
		b.ReportMetric(tps, "tps")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(c.events("StateAssigned", "secondary -> catchingup"))), "standbys-out-of-step")
}

// pgbench goes through the router, and exits with an error if a client gets one.
func (c *cluster) pgbench(args ...string) (report string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, 2*loadTime)
	defer cancel()
	args = append(append([]string{c.PGProgram("pgbench")}, args...), c.Router.Door().URI)
	result, err := c.App.Run(ctx, sandbox.Command{Args: args})
	c.must(err)
	return c.succeeded(result)
}

func (c *cluster) keepCoresBusy() (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var spinners sync.WaitGroup
	for range runtime.NumCPU() {
		spinners.Go(func() {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
	}
	return func() { cancel(); spinners.Wait() }
}
