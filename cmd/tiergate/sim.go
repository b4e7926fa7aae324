package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/tiergate/internal/sim"
)

type simFlags struct {
	options  sim.Options
	listen   string
	script   string
	rpm, tpm int64
}

func newSimCommand() *cobra.Command {
	var f simFlags
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Run a simulator of Meta's API, for trials and tests",
		Long: `Run a stand-in for Meta's Model API. It runs no model and costs nothing.

It serves the three wire formats with Meta's validation, rate limits, prompt
cache and stored responses. GET /sim/received shows what each model received,
and POST /sim/script queues tool calls and faults. Those two routes need no key,
and prompts stay in memory until the simulator ends, so keep it on loopback.`,
		Example: `  tiergate sim
  META_API_KEY=any tiergate serve --upstream http://127.0.0.1:8081/v1
  tiergate sim --rpm 10 --pace 20ms --script replies.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			server, err := f.server()
			if err != nil {
				return err
			}
			return serveSim(cmd, f.listen, server)
		},
	}
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8081", "`address` to listen on; port 0 picks a free one")
	flags.StringVar(&f.script, "script", "", "JSON `file` of scripted replies and faults")
	flags.StringArrayVar(&o.Keys, "key", nil, "accept only this made-up `key`; repeatable (default: any key)")
	flags.Int64Var(&f.rpm, "rpm", 0, "requests a minute for every model (default: Meta's)")
	flags.Int64Var(&f.tpm, "tpm", 0, "tokens a minute for every model (default: Meta's)")
	flags.BoolVar(&o.NoLimits, "no-limits", false, "enforce no rate limits and send no x-ratelimit headers")
	flags.DurationVar(&o.Latency, "latency", 0, "delay before each reply")
	flags.DurationVar(&o.Pace, "pace", 0, "delay between the events of a stream")
	flags.BoolVar(&o.Subscription, "subscription", false, "treat every key as a Muse Code subscription key")
	flags.BoolVar(&o.Strict, "strict", false, "refuse the request features that Meta may not support")
	flags.BoolVar(&o.AnyField, "any-field", false, "accept unknown top-level fields, which Meta refuses")
	flags.BoolVar(&o.NoBodies, "no-bodies", false, "keep request bodies out of the record")
	flags.StringArrayVar(&o.Markers, "marker", nil, "note in the record which requests hold this `text`; repeatable")
	cmd.MarkFlagsMutuallyExclusive("no-limits", "rpm")
	cmd.MarkFlagsMutuallyExclusive("no-limits", "tpm")
	return cmd
}

func (f simFlags) server() (*sim.Server, error) {
	if f.rpm < 0 || f.tpm < 0 || f.options.Latency < 0 || f.options.Pace < 0 {
		return nil, errors.New("--rpm, --tpm, --latency and --pace cannot be negative")
	}
	f.options.Models = sim.Catalogue()
	for i := range f.options.Models {
		limits := &f.options.Models[i].Limits
		limits.RPM, limits.TPM = cmp.Or(f.rpm, limits.RPM), cmp.Or(f.tpm, limits.TPM)
	}
	server := sim.New(f.options)
	if f.script == "" {
		return server, nil
	}
	file, err := os.Open(f.script)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	rules, err := sim.ReadRules(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.script, err)
	}
	server.AddRules(rules...)
	return server, nil
}

func serveSim(cmd *cobra.Command, address string, handler http.Handler) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	fmt.Fprintf(cmd.OutOrStdout(), `The simulator is listening on http://%[1]s
It is not Meta's API: it runs no model and bills nothing.
  use it:          META_API_KEY=any tiergate serve --upstream http://%[1]s/v1
  see its record:  curl http://%[1]s/sim/received
`, listener.Addr())

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
