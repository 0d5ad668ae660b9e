package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/pgbaton/pgbaton/internal/durable"
)

const (
	superuser       = "postgres"
	ownDatabase     = "postgres"
	maxDatabaseName = 63
)

// CheckDatabaseName refuses a name that Init could not create as it is spelled.
func CheckDatabaseName(name string) error {
	if name == "" || len(name) > maxDatabaseName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%.80q is not a database name: use 1 to %d bytes of UTF-8, with no control characters", name, maxDatabaseName)
	}
	if name == "template0" || name == "template1" {
		return fmt.Errorf("%s is one of PostgreSQL's templates: choose another database name", name)
	}
	return nil
}

// Init makes a new cluster with the given database in an empty PGDATA. It leaves an existing cluster alone.
func (s *Server) Init(ctx context.Context, database string) error {
	if err := errors.Join(CheckDatabaseName(database), s.finishReplacing()); err != nil {
		return err
	}
	if cluster, err := s.Inspect(); err != nil || cluster.Exists() {
		return err
	}
	return s.replace(func(dir string) error {
		if err := s.initdb(ctx, dir); err != nil {
			return err
		}
		if err := s.createDatabase(ctx, dir, database); err != nil {
			return err
		}
		return durable.WriteFile(filepath.Join(dir, hbaFile), []byte(newHBA))
	})
}

// initdb takes the first locale that this host has.
func (s *Server) initdb(ctx context.Context, dir string) (err error) {
	for _, locale := range locales() {
		err = s.run(ctx, helper{program: "initdb", args: []string{
			"--pgdata", dir, "--username", superuser, "--auth=reject", "--data-checksums",
			"--encoding=UTF8", "--locale", locale, "--lc-messages=C",
		}})
		if err == nil || !strings.Contains(err.Error(), "invalid locale") {
			break
		}
	}
	return err
}

func locales() []string {
	fallbacks := []string{"C.UTF-8", "C"}
	own := cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LANG"))
	if strings.HasSuffix(strings.ReplaceAll(strings.ToLower(own), "-", ""), ".utf8") {
		return append([]string{own}, fallbacks...)
	}
	return fallbacks
}

func (s *Server) createDatabase(ctx context.Context, dir, database string) error {
	if database == ownDatabase {
		return nil
	}
	return s.run(ctx, helper{
		program: "postgres",
		args:    []string{"--single", "-D", dir, "-c", "exit_on_error=on", ownDatabase},
		input:   "CREATE DATABASE " + pgx.Identifier{database}.Sanitize() + "\n",
	})
}
