package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var updateDocs = flag.Bool("update-docs", false, "rewrite the command reference from the commands' help")

const referenceFile = "../../docs/reference/commands.md"

const referenceIntro = `# Commands

This page is the commands' own help; "make docs" rewrites it. Those that talk to a gateway use TIERGATE_URL and
TIERGATE_KEY, or else what "tiergate login" saved. "tiergate completion SHELL" prints a script that completes them.
A mistake gives the exit status 1. In a terminal, the columns of a table that do not fit move under their row; in a pipe
each row is one line.
`

func describe(page *strings.Builder, cmd *cobra.Command) {
	if cmd.HasParent() && (!cmd.HasSubCommands() || cmd.Long != "") {
		fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n\n%s\n", cmd.CommandPath(), cmd.UseLine(), strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short)))
		for _, part := range []string{cmd.Example, cmd.LocalFlags().FlagUsagesWrapped(118)} {
			if part != "" {
				fmt.Fprintf(page, "\n%s\n", strings.TrimRight(part, "\n"))
			}
		}
		page.WriteString("```\n")
	}
	for _, sub := range cmd.Commands() {
		if sub.Name() != "help" && sub.Name() != "completion" { // cobra's own
			describe(page, sub)
		}
	}
}

func TestCommandReference(t *testing.T) {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceIntro, `"`, "`"))
	describe(&page, newRootCommand())
	if *updateDocs {
		if err := os.WriteFile(referenceFile, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, err := os.ReadFile(referenceFile); err != nil || string(have) != page.String() {
		t.Errorf("the command reference is out of date; run make docs (%v)", err)
	}
}
