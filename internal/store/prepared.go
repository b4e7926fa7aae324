package store

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// maxPrepared bounds the statements kept, should a caller build its SQL.
const maxPrepared = 256

// preparedConn is SQLite's writing connection. The driver parses a statement
// each time unless it was prepared, and starts a goroutine for each one whose
// context can end; either costs more than an insert. So statements are
// prepared once here, and run to their end.
type preparedConn struct {
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// prepared returns nil if query cannot be kept. Running it unprepared then
// gives the result, or the reason.
func (c *preparedConn) prepared(ctx context.Context, query string) *sql.Stmt {
	stmt, ok := c.statements[query]
	if ok || len(c.statements) >= maxPrepared {
		return stmt
	}
	stmt, err := c.conn.PrepareContext(ctx, positional(query))
	if err != nil {
		return nil
	}
	c.statements[query] = stmt
	return stmt
}

func (c *preparedConn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	ctx = endless(ctx)
	if stmt := c.prepared(ctx, query); stmt != nil {
		return stmt.ExecContext(ctx, args...)
	}
	return c.conn.ExecContext(ctx, query, args...)
}

func (c *preparedConn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	ctx = endless(ctx)
	if stmt := c.prepared(ctx, query); stmt != nil {
		return stmt.QueryContext(ctx, args...)
	}
	return c.conn.QueryContext(ctx, query, args...)
}

func (c *preparedConn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	ctx = endless(ctx)
	if stmt := c.prepared(ctx, query); stmt != nil {
		return stmt.QueryRowContext(ctx, args...)
	}
	return c.conn.QueryRowContext(ctx, query, args...)
}

func (c *preparedConn) close() error {
	var errs []error
	for _, stmt := range c.statements {
		errs = append(errs, stmt.Close())
	}
	return errors.Join(append(errs, c.conn.Close())...)
}

func endless(ctx context.Context) context.Context {
	if ctx.Done() == nil {
		return ctx
	}
	return context.WithoutCancel(ctx)
}

var placeholder = regexp.MustCompile(`\$\d+`)

// positional writes $1, $2, ... as ? where each comes once and in order, and
// the query quotes nothing. To SQLite $1 is a name, which the driver looks up
// for every argument of every run.
func positional(query string) string {
	if strings.ContainsAny(query, `'?;`) {
		return query
	}
	for i, p := range placeholder.FindAllString(query, -1) {
		if p[1:] != strconv.Itoa(i+1) {
			return query
		}
	}
	return placeholder.ReplaceAllLiteralString(query, "?")
}
