package main

import "github.com/spf13/cobra"

func newLoginCommand() *cobra.Command {
	return &cobra.Command{Use: "login"}
}
