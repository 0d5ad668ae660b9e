package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	eventsShown   = 50
	logLinesShown = 20
	// lookTimeout bounds a diagnosis, for which the monitors may be gone.
	lookTimeout = 15 * time.Second
)

// Diagnosis is what a person needs to see when something failed: the state, the last events, and the end of each log.
func (l *Lab) Diagnosis(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookTimeout)
	defer cancel()
	var text strings.Builder
	for _, args := range [][]string{{"show", "state"}, {"show", "events", "--last", strconv.Itoa(eventsShown)}} {
		result, _ := l.TryCtl(ctx, args...)
		fmt.Fprintf(&text, "=== ctl %s\n%s%s", strings.Join(args, " "), result.Stdout, result.Stderr)
	}
	for _, log := range l.logs() {
		fmt.Fprintf(&text, "=== %s\n%s\n", log.name, tail(readLog(log.path), logLinesShown))
	}
	return text.String() + "=== PGBATON_KEEP_LOGS=DIR keeps the whole logs, in DIR/" + filepath.Base(l.Dir)
}

type logFile struct{ name, path string }

func (l *Lab) logs() (logs []logFile) {
	for _, s := range l.servers {
		logs = append(logs, logFile{s.Name + ".log", s.logPath()})
	}
	for _, n := range l.Nodes {
		logs = append(logs, logFile{n.Name + "-postgres.log", n.postgresLogPath()})
	}
	return logs
}

func (l *Lab) saveLogs(dir string) error {
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	events, _ := l.TryCtl(ctx, "show", "events")
	err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "events.log"), []byte(events.Stdout+events.Stderr), 0o644))
	for _, log := range l.logs() {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, log.name), []byte(readLog(log.path)), 0o644))
	}
	return err
}

// readLog is empty for a server that never started.
func readLog(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func tail(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
