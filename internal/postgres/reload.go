package postgres

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"
)

// reloadPatience is how long a reload may take before its failure is looked into.
const reloadPatience = 5 * time.Second

// Configure writes the settings durably. If the server is running, it returns when every process has been told.
func (s *Server) Configure(ctx context.Context, settings Settings) error {
	if !settings.detached() {
		s.measured = sighting{}
	}
	stamp, err := s.writeSettings(settings)
	if err != nil {
		return fmt.Errorf("writing %s: %w", settingsFile, err)
	}
	if p := s.postmaster.Load(); p != nil {
		return s.reload(ctx, p, settings, stamp)
	}
	return s.checkOverrides(nil, settings.role())
}

func (s *Server) reload(ctx context.Context, p *postmaster, settings Settings, stamp string) error {
	if err := s.writeHBA(); err != nil {
		return err
	}
	if err := p.process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	if err := s.awaitStamp(ctx, stamp); err != nil {
		return err
	}
	// Our backend may have been the first child to be signalled. The postmaster answers only after the last.
	if err := p.knock(ctx); err != nil {
		return fmt.Errorf("waiting for the postmaster to finish a reload: %w", err)
	}
	return s.checkInForce(ctx, settings.role())
}

// Reload has the server read its files again, and does not wait.
func (s *Server) Reload() {
	if p := s.postmaster.Load(); p != nil {
		_ = p.process.Signal(syscall.SIGHUP) // a server that is gone reads them when it starts
	}
}

func (s *Server) awaitStamp(ctx context.Context, stamp string) error {
	began := time.Now()
	return await(ctx, func() (bool, error) {
		answer, err := s.control.row(ctx, `SELECT current_setting('`+stampSetting+`', true)`)
		if err != nil || answer.text(0) == stamp {
			return true, err
		}
		if time.Since(began) > reloadPatience {
			return false, s.whyNotReloaded(ctx)
		}
		return false, nil
	})
}

func (s *Server) whyNotReloaded(ctx context.Context) error {
	answer, err := s.control.row(ctx, `SELECT sourcefile, sourceline, error FROM pg_file_settings WHERE error IS NOT NULL ORDER BY name NULLS FIRST`)
	if err != nil {
		return fmt.Errorf("PostgreSQL has not read %s after %s: see %s", settingsFile, reloadPatience, s.LogPath())
	}
	return fmt.Errorf("PostgreSQL refuses to reload: %s line %s: %s; correct that line", answer.text(0), answer.text(1), answer.text(2))
}

func (s *Server) checkInForce(ctx context.Context, settings []setting) error {
	for _, want := range settings {
		answer, err := s.control.row(ctx, `SELECT current_setting(`+literal(want.name)+`)`)
		if err != nil {
			return err
		}
		if answer.text(0) == want.value {
			continue
		}
		if err := s.checkOverrides(nil, []setting{want}); err != nil {
			return err
		}
		return errors.New(want.name + " is overridden, on the server's command line or in a file included after " + settingsFile + ": remove it there")
	}
	return nil
}
