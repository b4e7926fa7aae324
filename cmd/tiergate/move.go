package main

import "github.com/spf13/cobra"

func newMoveCommand() *cobra.Command {
	return &cobra.Command{Use: "move"}
}
