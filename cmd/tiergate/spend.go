package main

import "github.com/spf13/cobra"

func newSpendCommand() *cobra.Command {
	return &cobra.Command{Use: "spend"}
}
