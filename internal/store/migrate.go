package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"
)

// Each migration is written once, for both engines. On SQLite,
// BIGINT PRIMARY KEY becomes the row id and BYTEA becomes BLOB. What only one
// engine should see goes in a comment that names it:
//
//	) /* sqlite: WITHOUT ROWID */;
//	name TEXT /* postgres: COLLATE "C" */ NOT NULL,
//
//go:embed migrations/*.sql
var migrations embed.FS

var (
	onlySQLite   = regexp.MustCompile(`(?s)/\* sqlite:(.*?)\*/`)
	onlyPostgres = regexp.MustCompile(`(?s)/\* postgres:(.*?)\*/`)
	rowID        = regexp.MustCompile(`BIGINT(\s+NOT NULL)?\s+PRIMARY KEY`)
)

func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, dialectFS{files, dialect}, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("a newer tiergate has upgraded it (its schema is version %d, and this binary knows up to %d); "+
			"upgrade this binary, or restore a backup from before the upgrade", current, known)
	}
	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}

func translate(script string, dialect goose.Dialect) string {
	if dialect == goose.DialectPostgres {
		return onlyPostgres.ReplaceAllString(onlySQLite.ReplaceAllString(script, ""), "$1")
	}
	script = onlySQLite.ReplaceAllString(onlyPostgres.ReplaceAllString(script, ""), "$1")
	return strings.ReplaceAll(rowID.ReplaceAllString(script, "INTEGER PRIMARY KEY"), "BYTEA", "BLOB")
}

// dialectFS serves the migrations translated for one engine.
type dialectFS struct {
	files   fs.FS
	dialect goose.Dialect
}

func (d dialectFS) Open(name string) (fs.File, error) {
	if path.Ext(name) != ".sql" {
		return d.files.Open(name)
	}
	script, err := fs.ReadFile(d.files, name)
	if err != nil {
		return nil, err
	}
	f, err := d.files.Open(name)
	if err != nil {
		return nil, err
	}
	return translatedFile{f, strings.NewReader(translate(string(script), d.dialect))}, nil
}

type translatedFile struct {
	fs.File
	script io.Reader
}

func (f translatedFile) Read(p []byte) (int, error) { return f.script.Read(p) }
