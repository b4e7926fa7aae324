package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/guard"
	"example.com/tiergate/internal/guard/checkout"
)

// A fileCheck is what "guard check" says of one file.
type fileCheck struct {
	File  string `json:"file"`
	Match bool   `json:"match"`
	Kind  string `json:"kind"`
	Repo  string `json:"repo,omitempty"`
	Label string `json:"label,omitempty"`
}

func newGuardCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Say whether a text would be kept off Contributor",
		Long: `Say whether the guard would find indexed source, a credential or a marker in each
FILE, or with "-" in standard input (viewers and admins).

The text stays on this machine: the gateway gets its fingerprints, and credentials
and markers are looked for here. The exit status is 0 only if nothing matches.`,
		Example: `  tiergate guard check notes.md
  git diff | tiergate guard check -`,
		Args: cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		var checks []fileCheck
		var status error
		for _, name := range names {
			found, err := checkFile(cmd.Context(), client, name, cmd.InOrStdin())
			if err != nil {
				return fmt.Errorf("checking %s: %w", plain(name), err)
			}
			if found.Kind != guard.Clean {
				status = exitStatus(1)
			}
			checks = append(checks, fileCheck{name, found.Kind != guard.Clean, found.Kind.String(), found.Repo, found.Label})
			if !*asJSON {
				fmt.Fprintln(cmd.OutOrStdout(), plain(name+": "+describeFinding(found)))
			}
		}
		if *asJSON {
			if err := printJSON(cmd.OutOrStdout(), map[string][]fileCheck{"files": checks}); err != nil {
				return err
			}
		}
		return status
	}
	return cmd
}

func checkFile(ctx context.Context, client *api.Client, name string, stdin io.Reader) (guard.Finding, error) {
	text, err := readCheckedText(name, stdin)
	if err != nil {
		return guard.Finding{}, err
	}
	var verdict api.GuardVerdict
	for _, trace := range guard.Probe(text) {
		verdict, err = client.CheckGuard(ctx, api.GuardTrace{Fingerprints: guard.Pack(trace.Prints), Steps: trace.Steps})
		if err != nil || verdict.Match {
			return guard.Finding{Kind: guard.Source, Repo: verdict.Repo}, err
		}
	}
	return guard.FindPatterns(text, guard.Settings{Markers: verdict.Markers, SkipCredentials: !verdict.Credentials}), nil
}

func readCheckedText(name string, input io.Reader) ([]byte, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	data, err := io.ReadAll(io.LimitReader(input, checkout.MaxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > checkout.MaxFile {
		return nil, fmt.Errorf("it is %s", checkout.TooLarge)
	}
	text, ok := checkout.Decode(data)
	if !ok {
		return nil, errors.New("it is not text, and the guard reads only text")
	}
	return text, nil
}

func describeFinding(found guard.Finding) string {
	switch found.Kind {
	case guard.Source:
		return "matches source of " + found.Repo
	case guard.Credential:
		return "matches a credential (" + found.Label + ")"
	case guard.Marker:
		return `matches the marker "` + found.Label + `"`
	default:
		return "no match"
	}
}
