package main

import (
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/tiergate/internal/sim"
)

// TestDoctorAndSim gives each script a simulator at $PROVIDER, and one with subscription keys at $SUBSCRIPTION.
func TestDoctorAndSim(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/doctor",
		Setup: func(env *testscript.Env) error {
			for name, opts := range map[string]sim.Options{
				"PROVIDER": {Keys: []string{"made-up-key"}}, "SUBSCRIPTION": {Subscription: true},
			} {
				provider := sim.New(opts)
				server := httptest.NewServer(provider)
				env.Defer(server.Close)
				env.Setenv(name, server.URL+"/v1")
				env.Values[name] = provider
			}
			env.Setenv("TIERGATE_UPSTREAM", env.Getenv("PROVIDER"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "generated N" checks how many replies $PROVIDER has billed.
			"generated": func(ts *testscript.TestScript, _ bool, args []string) {
				billed := 0
				for _, total := range ts.Value("PROVIDER").(*sim.Server).Totals() {
					billed += total.Completed
				}
				if strconv.Itoa(billed) != args[0] {
					ts.Fatalf("the provider billed %d replies", billed)
				}
			},
		},
	})
}
