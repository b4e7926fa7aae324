package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"example.com/tiergate/internal/store"
	"example.com/tiergate/internal/testenv"
)

func TestBackupOfABusyStoreIsConsistent(t *testing.T) {
	dir := t.TempDir()
	db := testenv.OpenStore(t, store.Options{Dir: dir})
	must(t, note(t.Context(), db, nil))
	busy, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for busy.Err() == nil {
			if err := note(t.Context(), db, nil); err != nil {
				t.Errorf("a write during the backup: %v", err)
			}
		}
	})
	restored := t.TempDir()
	file := filepath.Join(restored, store.FileName)
	err := store.Backup(t.Context(), dir, file)
	stop()
	wg.Wait()
	must(t, err)

	files, err := os.ReadDir(restored)
	must(t, err)
	if info, _ := files[0].Info(); len(files) != 1 || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the backup left %v, with mode %v", files, info.Mode())
	}
	if err := store.Backup(t.Context(), dir, file); err == nil || !strings.Contains(err.Error(), "exists already") {
		t.Errorf("a backup over a file = %v", err)
	}
	copied := testenv.OpenStore(t, store.Options{Dir: restored})
	if rows, head := number(t, copied, `SELECT COUNT(*) FROM events`), number(t, copied, `SELECT seq FROM events_head`); rows == 0 || rows != head {
		t.Errorf("the copy has %d events under a head of %d", rows, head)
	}
}

func TestBackupOfWhatIsNoStoreLeavesNothing(t *testing.T) {
	for _, content := range []string{"", strings.Repeat("not a database ", 100)} {
		dir, target := t.TempDir(), t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, store.FileName), []byte(content), 0o600))
		err := store.Backup(t.Context(), dir, filepath.Join(target, "copy.db"))
		if left, _ := os.ReadDir(target); err == nil || len(left) != 0 {
			t.Errorf("Backup = %v, leaving %v", err, left)
		}
	}
}

// fillEveryTable adds a row to each table that is empty, whatever its columns,
// and returns the tables.
func fillEveryTable(t *testing.T, db *store.DB) []string {
	var names string
	must(t, db.QueryRowContext(t.Context(), `SELECT group_concat(name, ' ' ORDER BY rowid) FROM sqlite_schema
		WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'goose%'`).Scan(&names))
	for table := range strings.FieldsSeq(names) {
		var values string
		must(t, db.QueryRowContext(t.Context(), `SELECT group_concat(CASE type WHEN 'TEXT' THEN '''é\\ text''' WHEN 'BLOB' THEN 'x''00ff'''
			ELSE '9007199254740993' END ORDER BY cid) FROM pragma_table_info($1)`, table).Scan(&values))
		exec(t, db, fmt.Sprintf(`INSERT INTO %s SELECT %s WHERE NOT EXISTS (SELECT 1 FROM %[1]s)`, table, values))
	}
	return strings.Fields(names)
}

func dump(t *testing.T, db *store.DB, tables []string) string {
	var text strings.Builder
	for _, table := range tables {
		rows, err := db.QueryContext(t.Context(), `SELECT * FROM `+table+` ORDER BY 1`)
		must(t, err)
		columns, err := rows.Columns()
		must(t, err)
		for rows.Next() {
			values, places := make([]any, len(columns)), make([]any, len(columns))
			for i := range values {
				places[i] = &values[i]
			}
			must(t, rows.Scan(places...))
			for _, value := range values {
				if blob, ok := value.([]byte); ok {
					value = string(blob)
				}
				fmt.Fprintf(&text, "%s %#v\n", table, value)
			}
		}
		must(t, errors.Join(rows.Err(), rows.Close()))
	}
	return text.String()
}

func TestMoveCopiesEveryTableOnce(t *testing.T) {
	url, dir := testenv.Postgres(t).URL, t.TempDir()
	move := func() error { return store.Move(t.Context(), dir, url, func(string, int64) {}) }
	if err := move(); err == nil || !strings.Contains(err.Error(), "there is no store") {
		t.Errorf("Move of a missing store = %v", err)
	}
	source := testenv.OpenStore(t, store.Options{Dir: dir})
	must(t, note(t.Context(), source, nil))
	tables := fillEveryTable(t, source)
	want := dump(t, source, tables)
	if err := move(); !errors.Is(err, store.ErrInUse) {
		t.Errorf("Move of a live store = %v", err)
	}

	// A value that PostgreSQL refuses, in a late table, must undo the early ones.
	exec(t, source, `INSERT INTO quarantines VALUES ('bad', 'reason', 'no number')`)
	must(t, source.Close())
	if err := move(); err == nil || !strings.Contains(err.Error(), "nothing was moved") {
		t.Errorf("Move of a damaged store = %v", err)
	}
	source = testenv.OpenStore(t, store.Options{Dir: dir})
	exec(t, source, `DELETE FROM quarantines WHERE upstream = 'bad'`)
	must(t, source.Close())

	must(t, move())
	if err := move(); err == nil || !strings.Contains(err.Error(), "the target has been used") {
		t.Errorf("a second Move = %v", err)
	}
	if got := dump(t, testenv.OpenStore(t, store.Options{URL: url}), tables); got != want {
		t.Errorf("PostgreSQL has\n%s\nwant\n%s", got, want)
	}
}
