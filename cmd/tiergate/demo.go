package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/tiergate/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try tiergate on a simulator and sample data, with no key",
		Long: `Start a gateway in front of a simulator of Meta's API, on a temporary store that holds
a month of sample data. It sends a few calls, shows what became of each, prints a link
that opens the dashboard signed in, and stays up until Ctrl-C. Nothing leaves this
machine, and no settings file is read.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			listener, err := listen(ctx, address)
			if err != nil {
				return err
			}
			defer listener.Close()
			out := cmd.OutOrStdout()
			fmt.Fprint(out, "Starting a gateway on sample data, in front of a simulator: no model runs and nothing is billed.\n\n")
			running, err := demo.Start(ctx, listener, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError})))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, running.Close()) }()
			steps, err := running.Tour(ctx)
			if err != nil {
				return err
			}
			printDemo(out, running, steps)
			<-ctx.Done()
			return nil
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:0", "the `address` to listen on; port 0 takes a free one")
	return cmd
}

func printDemo(w io.Writer, running *demo.Demo, steps []demo.Step) {
	fmt.Fprint(w, "Its policy says that github.com/acme/oss-* is open. These calls were just made:\n\n")
	for _, step := range steps {
		result := fmt.Sprintf("served by %s (%s) for $%s", step.Served, step.Tier, step.Cost)
		if step.Refusal != "" {
			result = "refused with " + step.Refusal + ", and nothing was sent"
		}
		fmt.Fprintf(w, "  %s asks for %s\n    -> %s\n       %s: %s\n\n",
			cmp.Or(step.Repo, "A call with no repo"), step.Asked, result, step.Reason, step.Reason.Explain())
	}
	fmt.Fprintf(w, `Open the dashboard, signed in (the link works once; after that, use the key below):

  %[3]s

Make a call of your own, and look at its X-Tiergate-* headers:

  curl -i %[1]s/v1/chat/completions -H 'Authorization: Bearer %[2]s' -H 'X-Tiergate-Repo: github.com/acme/oss-cli' -d '{"model":"auto","messages":[{"role":"user","content":"Hello"}]}'

Or ask for a report:

  TIERGATE_URL=%[1]s TIERGATE_KEY=%[2]s tiergate spend --by tier

Press Ctrl-C to stop. The sample store is then deleted.
`, running.URL, running.Key, running.Link)
}
