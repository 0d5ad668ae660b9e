package monitor

import (
	"testing"
	"time"
)

func TestAPauseIsNobodysSilence(t *testing.T) {
	var c clock
	start := time.Now()
	for _, step := range []struct{ at, awake time.Duration }{
		{0, 0},
		{200 * time.Millisecond, 0},
		{400 * time.Millisecond, 0},
		{3 * time.Second, 3 * time.Second},
		{3100 * time.Millisecond, 3 * time.Second},
		{-time.Hour, -time.Hour},
	} {
		if c.advance(start.Add(step.at)); c.awake.Sub(start) != step.awake {
			t.Fatalf("at %s the monitor counts itself awake since %s, want %s", step.at, c.awake.Sub(start), step.awake)
		}
	}
}
