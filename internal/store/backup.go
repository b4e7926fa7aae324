package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Backup copies the SQLite store in dir to a new file, as it stood at one
// moment. A gateway may be using the store meanwhile, and is not delayed. The
// file is for its owner alone, and appears only once it is whole and checked.
func Backup(ctx context.Context, dir, file string) error {
	source, err := existingFile(dir)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(file); err == nil {
		return fmt.Errorf("%s exists already, and a backup replaces nothing; name a new file", file)
	}
	if strings.HasSuffix(file, FileName+"-wal") || strings.HasSuffix(file, FileName+"-shm") || strings.HasSuffix(file, FileName+"-journal") {
		return fmt.Errorf("SQLite would take %s for one of the store's own files, and delete it; choose another name", file)
	}
	draft, err := os.CreateTemp(filepath.Dir(file), "."+filepath.Base(file)+".*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(snapshot(ctx, source, draft.Name()), draft.Sync(), draft.Close()); err != nil {
		return fmt.Errorf("copy %s: %w", source, err)
	}
	if err := checkFile(ctx, draft.Name()); err != nil {
		return fmt.Errorf("check the copy: %w", err)
	}
	return os.Rename(draft.Name(), file)
}

// existingFile returns the path of the store in dir. Opening a missing one would make it.
func existingFile(dir string) (string, error) {
	path := filepath.Join(dir, FileName)
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no store at %s; name the gateway's data folder with --data-dir or --config", path)
	}
	return path, err
}

func snapshot(ctx context.Context, source, target string) error {
	db, err := openFile(source, "mode=rw&_pragma=busy_timeout(3000)")
	if err != nil {
		return err
	}
	defer db.Close()
	if target, err = filepath.Abs(target); err != nil { // a relative name could read as a URI
		return err
	}
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, target)
	return err
}

func checkFile(ctx context.Context, path string) error {
	db, err := openFile(path, "mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(ctx, `SELECT quick_check FROM pragma_quick_check, ledger_head`).Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return errors.New(verdict)
	}
	return nil
}
