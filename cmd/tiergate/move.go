package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/tiergate/config"
	"example.com/tiergate/internal/store"
)

func newMoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move --to URL",
		Short: "Move a SQLite store into PostgreSQL",
		Long: `Copy everything in the SQLite store into a PostgreSQL database, in one transaction:
keys, calls, conversations, indexes and the audit chain, which stays valid.

Stop the gateway first. The database must exist, and no gateway may have started on
it. The SQLite store keeps its rows. To keep a password off the command line, leave
out --to and set database_url, or put the password in PGPASSWORD.`,
		Example: "  tiergate move --data-dir /var/lib/tiergate --to postgres://tiergate@db.internal/tiergate",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, as it may be the URL with its password
				return errors.New("name the target with --to, as in: tiergate move --to postgres://user@host/database")
			}
			return nil
		},
	}
	to := cmd.Flags().String("to", "", "the PostgreSQL `URL` (default: database_url of the settings)")
	addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(config.Source{Flags: cmd.Flags()})
		if err != nil {
			return err
		}
		url := cmp.Or(*to, cfg.DatabaseURL)
		if url == "" {
			return errors.New("name the PostgreSQL database with --to, or set database_url")
		}
		out := cmd.OutOrStdout()
		err = store.Move(cmd.Context(), cfg.DataDir, url, func(table string, rows int64) {
			fmt.Fprintf(out, "%-20s %12d\n", table, rows)
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(out, "moved the store in %s; now set database_url, start the gateway and run \"tiergate audit verify\"\n", cfg.DataDir)
		return err
	}
	return cmd
}
