package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
)

const logLevelFlag = "log-level"

type logLevel struct{ level slog.Level }

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return strings.ToLower(l.level.String()) }

func (l *logLevel) Set(text string) error {
	name := strings.Replace(canonical(text), "warning", "warn", 1)
	if l.level.UnmarshalText([]byte(name)) != nil {
		return fmt.Errorf("%.80q is not debug, info, warn or error", text)
	}
	return nil
}

// Logger writes to the command's standard error, at its --log-level.
func Logger(cmd *cobra.Command) *slog.Logger {
	var options slog.HandlerOptions
	if flag, ok := cmd.Flag(logLevelFlag).Value.(*logLevel); ok {
		options.Level = flag.level
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &options))
}

// OnHangup calls reload at each SIGHUP, which would otherwise end the process.
// The returned function stops that, and waits for a reload that is under way.
func OnHangup(ctx context.Context, reload func()) (stop func()) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for {
			select {
			case <-hangups:
				reload()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		listener.Wait()
		signal.Stop(hangups)
	}
}
