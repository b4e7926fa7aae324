package main

import "github.com/spf13/cobra"

func newUpstreamsCommand() *cobra.Command {
	return &cobra.Command{Use: "upstreams"}
}
