package main

import "github.com/spf13/cobra"

func newBudgetsCommand() *cobra.Command {
	return &cobra.Command{Use: "budgets"}
}
