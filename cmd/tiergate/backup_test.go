package main

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/tiergate/internal/store"
	"example.com/tiergate/internal/testenv"
)

// runWithLiveStore runs a script in which the folder "live" holds a store that
// another process has open.
func runWithLiveStore(t *testing.T, script, postgres string) {
	testscript.Run(t, testscript.Params{
		Files: []string{filepath.Join("testdata", "store", script)},
		Setup: func(env *testscript.Env) error {
			db, err := store.Open(t.Context(), store.Options{Dir: filepath.Join(env.WorkDir, "live")})
			if err != nil {
				return err
			}
			env.Defer(func() { _ = db.Close() })
			env.Setenv("POSTGRES", postgres)
			return db.Write(t.Context(), func(tx *store.Tx) error { return tx.Note(t.Context(), store.Event{Kind: "test"}) })
		},
	})
}

func TestBackup(t *testing.T) { runWithLiveStore(t, "backup.txtar", "") }

func TestMove(t *testing.T) { runWithLiveStore(t, "move.txtar", testenv.Postgres(t).URL) }
