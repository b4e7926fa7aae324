package main

import "github.com/spf13/cobra"

func newGuardCommand() *cobra.Command {
	return &cobra.Command{Use: "guard"}
}
