package main

import "github.com/spf13/cobra"

func newQuotaCommand() *cobra.Command {
	return &cobra.Command{Use: "quota"}
}
