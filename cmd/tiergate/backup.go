package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/tiergate/config"
	"example.com/tiergate/internal/store"
)

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the SQLite store to a new file, while the gateway runs",
		Long: `Copy the SQLite store, as it stands at one moment, to a new file that only you can
read. Run it on the gateway's machine, as the gateway's user; calls go on meanwhile.

To restore, stop the gateway, put the file in an empty folder as ` + store.FileName + `, and
start the gateway with that folder as its data_dir. Back up PostgreSQL with pg_dump.`,
		Example: "  tiergate backup --data-dir /var/lib/tiergate tiergate-$(date +%F).db",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name the one file to write, as in: tiergate backup copy.db")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(config.Source{Flags: cmd.Flags()})
			if err != nil {
				return err
			}
			if cfg.DatabaseURL != "" && !cmd.Flags().Changed("data-dir") {
				return errors.New("database_url is set, so the store is in PostgreSQL: back it up with pg_dump, " +
					"or name a SQLite store with --data-dir")
			}
			// Interrupted, it removes its unfinished copy.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := store.Backup(ctx, cfg.DataDir, args[0]); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "copied the store in %s to %s\n", cfg.DataDir, args[0])
			return err
		},
	}
	addStoreFlags(cmd)
	return cmd
}

// addStoreFlags adds the flags by which config.Load finds a SQLite store.
func addStoreFlags(cmd *cobra.Command) {
	cmd.Flags().String("config", "", "the gateway's settings `FILE` (default: TIERGATE_CONFIG, else tiergate.yaml where it is found)")
	cmd.Flags().String("data-dir", "", "the `FOLDER` of the SQLite store (default: data_dir of the settings)")
}
