package eventlog

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter is how long a warning is not repeated. Raft complains of a dead peer many times a second.
const repeatAfter = time.Minute

// raftSink passes Raft's errors on as warnings, and all else at debug level.
type raftSink struct {
	logger *slog.Logger
	life   context.Context // The sink's interface passes none.

	mu   sync.Mutex
	last map[string]time.Time
}

func raftLogger(life context.Context, logger *slog.Logger) hclog.Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(&raftSink{logger: logger, life: life, last: map[string]time.Time{}})
	return intercept
}

func (s *raftSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	as := slog.LevelDebug
	if level >= hclog.Error && s.life.Err() == nil && s.due(message) {
		as = slog.LevelWarn
	}
	if !s.logger.Enabled(s.life, as) {
		return
	}
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = fmt.Sprint(arg)
	}
	s.logger.Log(s.life, as, "raft: "+message, texts...)
}

func (s *raftSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.last[message]) < repeatAfter {
		return false
	}
	s.last[message] = time.Now()
	return true
}
