package main

import "github.com/spf13/cobra"

func newBackupCommand() *cobra.Command {
	return &cobra.Command{Use: "backup"}
}
