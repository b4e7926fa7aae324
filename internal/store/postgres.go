package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	// Reads and writes have a pool each, so that slow reports cannot keep the
	// ledger or its heartbeat waiting for a connection.
	readConnections  = 8
	writeConnections = 6
	connectTimeout   = 3 * time.Second

	// A replica that freezes inside a write would keep its locks, and so stop
	// all the others. The server ends its session before their writes time out.
	limitIdleWrite = `SET idle_in_transaction_session_timeout = '5s'`
	allowIdleWrite = `SET LOCAL idle_in_transaction_session_timeout = 0`
	// The locks rely on each statement seeing what was committed before it.
	readCommitted = `SET default_transaction_isolation = 'read committed'`
)

type postgresEngine struct {
	readers *sql.DB
	writers *sql.DB
	watch   *watchdog
}

func openPostgres(ctx context.Context, url string, log *slog.Logger) (*postgresEngine, error) {
	cfg, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's error quotes the URL, and cannot always find the password in it.
		return nil, errors.New("the database URL cannot be read: write it as postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded, and check its options and the files that they name")
	}
	if cfg.ConnectTimeout == 0 {
		cfg.ConnectTimeout = connectTimeout
	}
	if cfg.RuntimeParams["application_name"] == "" {
		cfg.RuntimeParams["application_name"] = "tiergate"
	}
	e := &postgresEngine{watch: startWatchdog(ctx, cfg.Config.Copy(), log)}
	cfg.DialFunc = e.watch.dial
	e.readers = stdlib.OpenDB(*cfg)
	e.readers.SetMaxOpenConns(readConnections)
	e.readers.SetMaxIdleConns(readConnections)
	e.writers = stdlib.OpenDB(*cfg, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, limitIdleWrite+"; "+readCommitted)
		return err
	}))
	e.writers.SetMaxOpenConns(writeConnections)
	e.writers.SetMaxIdleConns(writeConnections)
	if err := e.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the PostgreSQL database %q: %w", cfg.Database, err), e.close())
	}
	return e, nil
}

// migrate lets one replica at a time look at the schema. Goose's own lock
// polls, and does not cover the making of its version table.
func (e *postgresEngine) migrate(ctx context.Context) error {
	return e.write(ctx, func(tx *Tx) error {
		if _, err := tx.ExecContext(ctx, allowIdleWrite); err != nil {
			return err
		}
		if err := tx.Lock(ctx, "migrations"); err != nil {
			return err
		}
		return migrate(ctx, e.writers, goose.DialectPostgres)
	})
}

func (e *postgresEngine) read(ctx context.Context, fn func(*Tx) error) error {
	tx, err := e.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	return finish(tx, nil, fn)
}

func (e *postgresEngine) write(ctx context.Context, fn func(*Tx) error) error {
	// After a restart of the server every pooled connection is dead, and only
	// its next use shows it. Nothing has run yet, so try the next one.
	for tries := 0; ; tries++ {
		conn, err := e.writers.Conn(ctx)
		if err != nil {
			return err
		}
		tx, err := conn.BeginTx(ctx, nil)
		if err == nil {
			defer func() { _ = conn.Close() }() // only returns it to the pool
			return finish(tx, conn, fn)
		}
		_ = conn.Close()
		if ctx.Err() != nil || tries == writeConnections {
			return err
		}
	}
}

func (e *postgresEngine) close() error {
	defer e.watch.stop() // last, so that a frozen server cannot hold up the pool's closing
	return errors.Join(e.readers.Close(), e.writers.Close())
}

// withPgx reaches what database/sql has no words for.
func withPgx(conn *sql.Conn, fn func(*pgx.Conn) error) error {
	return conn.Raw(func(driverConn any) error {
		pg, ok := driverConn.(*stdlib.Conn)
		if !ok {
			return fmt.Errorf("unexpected connection type %T", driverConn)
		}
		return fn(pg.Conn())
	})
}

// pipeline sends the statements together on a connection that is inside a
// transaction.
func pipeline(ctx context.Context, conn *sql.Conn, statements []Statement) ([]int64, error) {
	changed := make([]int64, len(statements))
	err := withPgx(conn, func(pg *pgx.Conn) error {
		var batch pgx.Batch
		for _, s := range statements {
			batch.Queue(s.SQL, s.Args...)
		}
		results := pg.SendBatch(ctx, &batch)
		for i := range changed {
			tag, err := results.Exec()
			if err != nil {
				break // Close returns it
			}
			changed[i] = tag.RowsAffected()
		}
		return results.Close()
	})
	return changed, err
}
