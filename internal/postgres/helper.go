package postgres

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	keptOutputLines = 6
	maxOutputLine   = 1000
)

// ForgetEnvironment removes libpq's variables from this process, so that none redirects a connection of ours.
func ForgetEnvironment() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "PG") && !strings.HasPrefix(name, "PGBATON_") {
			_ = os.Unsetenv(name) // fails only for a name that cannot be set
		}
	}
}

// childEnvironment has no PG variable, ours included, and asks for messages in English, since we read them.
func childEnvironment() []string {
	kept := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PG") || strings.HasPrefix(entry, "NOTIFY_SOCKET=")
	})
	return append(kept, "LC_ALL=C")
}

// helper is one run of a program that must not outlive us.
type helper struct {
	program string
	args    []string
	input   string
	onLine  func(string)
}

func (s *Server) run(ctx context.Context, h helper) error {
	// The kernel kills the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output := &lineWriter{onLine: h.onLine}
	cmd := exec.CommandContext(ctx, s.Programs().path(h.program), h.args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.config.StateDir, childEnvironment(), diesWithParent()
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(h.input), output, time.Second
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s failed (%w): %s", h.program, err, strings.Join(output.last, "; "))
}

// lineWriter passes on each line of a program's output, and keeps the last few.
type lineWriter struct {
	onLine  func(string)
	partial []byte
	last    []string
}

func (w *lineWriter) Write(output []byte) (int, error) {
	for _, b := range output {
		if b == '\n' || b == '\r' {
			w.endLine()
		} else if len(w.partial) < maxOutputLine {
			w.partial = append(w.partial, b)
		}
	}
	return len(output), nil
}

func (w *lineWriter) endLine() {
	line := strings.ToValidUTF8(string(bytes.TrimSpace(w.partial)), "?")
	w.partial = w.partial[:0]
	if line == "" {
		return
	}
	w.last = append(w.last[max(0, len(w.last)-keptOutputLines+1):], line)
	if w.onLine != nil {
		w.onLine(line)
	}
}
