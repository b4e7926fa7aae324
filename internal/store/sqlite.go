package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // the driver "sqlite"
)

// FileName is the name of the SQLite file inside the data folder.
const FileName = "tiergate.db"

// ErrInUse means that another process has the SQLite store open.
var ErrInUse = errors.New("another tiergate process is using it")

const (
	maxReaders = 16

	// WAL with synchronous=NORMAL survives a killed process without an fsync
	// in each commit. A checkpoint does sync, and copies each page once however
	// often it was rewritten, so a log of 16 MB makes them rare and cheap.
	writerPragmas = "_pragma=busy_timeout(3000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)" +
		"&_pragma=wal_autocheckpoint(4000)&_pragma=journal_size_limit(33554432)" +
		"&_pragma=foreign_keys(1)&_pragma=cache_size(-16384)&_pragma=temp_store(MEMORY)"
	readerPragmas = "_pragma=busy_timeout(3000)&_pragma=query_only(1)&_pragma=cache_size(-8192)"
)

// sqliteEngine is one writing connection and a pool of readers.
type sqliteEngine struct {
	lock    *flock.Flock
	readers *sql.DB
	writers *sql.DB // the pool that writer came from
	writer  *preparedConn
	// turn holds a token while the writer is free, and is closed with the
	// store. It is a channel so that a wait for it can be cancelled.
	turn chan struct{}
}

func openSQLite(ctx context.Context, dir string) (*sqliteEngine, error) {
	if dir == "" {
		return nil, errors.New("the store needs data_dir or database_url")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	path := filepath.Join(dir, FileName)
	e := &sqliteEngine{lock: flock.New(path+".lock", flock.SetPermissions(0o600)), turn: make(chan struct{}, 1)}
	switch locked, err := e.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the store: %w", err)
	case !locked:
		return nil, fmt.Errorf("cannot open %s: %w; stop that one, choose another data_dir, "+
			"or set database_url to run several replicas on PostgreSQL", path, ErrInUse)
	}
	if err := e.connect(ctx, path); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", path, err), e.release())
	}
	e.turn <- struct{}{}
	return e, nil
}

func (e *sqliteEngine) connect(ctx context.Context, path string) error {
	// SQLite would make the file readable by all. Its log and index files take
	// their permissions from this one.
	if err := createPrivate(path); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	var err error
	if e.writers, err = openFile(path, writerPragmas); err != nil {
		return err
	}
	if err := migrate(ctx, e.writers, goose.DialectSQLite3); err != nil {
		return err
	}
	conn, err := e.writers.Conn(ctx)
	if err != nil {
		return err
	}
	e.writer = &preparedConn{conn: conn, statements: map[string]*sql.Stmt{}}
	if e.readers, err = openFile(path, readerPragmas); err != nil {
		return err
	}
	e.readers.SetMaxOpenConns(maxReaders)
	e.readers.SetMaxIdleConns(maxReaders / 4)
	return nil
}

// createPrivate makes an empty file for its owner alone, unless one exists.
func createPrivate(path string) error {
	f, err := os.OpenFile(filepath.Clean(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// openFile names the file by a URI, in which a path may hold any character.
func openFile(path, params string) (*sql.DB, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"), RawQuery: params}
	return sql.Open("sqlite", uri.String())
}

func (e *sqliteEngine) read(ctx context.Context, fn func(*Tx) error) error {
	tx, err := e.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	return finish(tx, nil, fn)
}

func (e *sqliteEngine) write(ctx context.Context, fn func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case _, open := <-e.turn:
		if !open {
			return ErrClosed
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	committed := false
	defer func() {
		if !committed {
			// This fails where SQLite has rolled back already, as on a full disk.
			_, _ = e.writer.ExecContext(ctx, `ROLLBACK`)
		}
		e.turn <- struct{}{}
	}()
	if _, err := e.writer.ExecContext(ctx, `BEGIN IMMEDIATE`); err != nil {
		return err
	}
	if err := fn(&Tx{run: e.writer}); err != nil {
		return err
	}
	_, err := e.writer.ExecContext(ctx, `COMMIT`)
	committed = err == nil
	return err
}

func (e *sqliteEngine) close() error {
	<-e.turn
	close(e.turn)
	return e.release()
}

// release closes whatever has been opened. The writer goes last of the
// connections, so that it folds the log into the file.
func (e *sqliteEngine) release() error {
	var errs []error
	if e.readers != nil {
		errs = append(errs, e.readers.Close())
	}
	if e.writer != nil {
		errs = append(errs, e.writer.close())
	}
	if e.writers != nil {
		errs = append(errs, e.writers.Close())
	}
	return errors.Join(append(errs, e.lock.Unlock())...)
}
