package postgres

import (
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
)

const (
	logFile = "postgres.log"
	// maxLogSize bounds the log, and the one older file beside it.
	maxLogSize    = 16 << 20
	lastWordsSize = 16 << 10
)

var (
	crashPattern = regexp.MustCompile(`PANIC:  .*|[a-z ]+ \(PID \d+\) (?:was terminated by|exited with) .*`)
	// failedStartPattern would also match a client's troubles, so it is only for a server that never took one.
	failedStartPattern = regexp.MustCompile(`(?:FATAL|PANIC):  .*|could not bind .*|syntax error in .*|invalid value for .*|unrecognized configuration .*`)
	routinePattern     = regexp.MustCompile(`exit code 1$|the database system is |terminating |could not connect to the primary`)
)

// LogPath is the file that the server logs to, unless its settings say otherwise.
func (s *Server) LogPath() string { return s.statePath(logFile) }

// openLog falls back on discarding the log: a full state directory must not keep the server down.
func (s *Server) openLog() (*os.File, error) {
	log, err := os.OpenFile(s.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.config.Logger.Warn("PostgreSQL will run without a log", "error", err)
		return os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	}
	_, _ = log.WriteString(launchLine) // only LastWords misses it
	return log, nil
}

const launchLine = "--- the keeper starts PostgreSQL\n"

// trimLog copies and truncates, because the server holds the file open for as long as it lives.
func (s *Server) trimLog() error {
	if info, err := os.Stat(s.LogPath()); err != nil || info.Size() < maxLogSize {
		return nil //nolint:nilerr // no log needs no trimming
	}
	return errors.Join(os.WriteFile(s.LogPath()+".1", s.logTail(maxLogSize), 0o600), os.Truncate(s.LogPath(), 0))
}

func (s *Server) logTail(size int64) []byte { return tail(s.LogPath(), size) }

func tail(path string, size int64) []byte {
	log, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer log.Close()
	_, _ = log.Seek(-size, io.SeekEnd) // fails for a shorter file, which is then read whole
	end, _ := io.ReadAll(io.LimitReader(log, size))
	return end
}

// lastLife is the end of the log, from the last launch on if that is near enough.
func (s *Server) lastLife() string {
	end := strings.ToValidUTF8(string(s.logTail(lastWordsSize)), "?")
	return end[max(0, strings.LastIndex(end, launchLine)):]
}

// LastWords is what the log says about why the server last stopped.
func (s *Server) LastWords() string {
	life, pattern := s.lastLife(), crashPattern
	if strings.HasPrefix(life, launchLine) && !strings.Contains(life, "is ready to accept") {
		pattern = failedStartPattern
	}
	grave := slices.DeleteFunc(pattern.FindAllString(life, -1), routinePattern.MatchString)
	return strings.Join(append(grave[max(0, len(grave)-2):], "see "+s.LogPath()), "; ")
}
