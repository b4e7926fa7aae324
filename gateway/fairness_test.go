package gateway_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
)

// These tests measure ten minutes of traffic, after one that is left out. The
// limits on tokens, and the calls with them, are a twentieth of Meta's, which
// keeps the bodies small and changes no proportion.
const (
	loadWarmUp   = time.Minute
	loadMeasured = 10 * time.Minute

	loadStandardTPM    = 4_000_000 / 20
	loadContributorTPM = 3_000_000 / 20
	loadContributorRPM = 150
	largestCall        = loadStandardTPM / 50
)

// A crowd is agents at work on one model.
type crowd struct {
	*rig
	model  string
	began  time.Time
	agents sync.WaitGroup
	seeds  uint64

	mu    sync.Mutex
	users map[string]*experience
}

// An experience is what became of the calls that one user made in the measured minutes.
type experience struct {
	tokens, refused int64
	waits           []time.Duration
}

// firstEvent is how long the provider takes over a reply's headers.
const firstEvent = 500 * time.Millisecond

func newCrowd(t *testing.T, model string, chargeEarly bool) *crowd {
	yaml := rules + fmt.Sprintf("models: [{id: %s, tpm: %d}, {id: %s, tpm: %d}]\n", standard, loadStandardTPM, contributor, loadContributorTPM)
	r := newRig(t, yaml, sim.Options{
		Limits: map[string]sim.Limits{
			standard:    {RPM: 3000, TPM: loadStandardTPM},
			contributor: {RPM: loadContributorRPM, TPM: loadContributorTPM},
		},
		ChargeEarly: chargeEarly, NoBodies: true, CacheTTL: -1, Script: obey,
	})
	return &crowd{rig: r, model: model, began: time.Now(), users: map[string]*experience{}}
}

// order is the end of a prompt, which tells the simulator how to reply.
func order(output int64, takes time.Duration) string { return fmt.Sprintf("#%d %d", output, takes) }

func obey(req *sim.Request) sim.Reply {
	reply := sim.Reply{Text: "done", Latency: firstEvent, After: 1}
	prompt := req.Prompt()
	_, _ = fmt.Sscanf(prompt[strings.LastIndexByte(prompt, '#')+1:], "%d %d", &reply.Output, &reply.Silence)
	return reply
}

func within[N ~int64](rng *rand.Rand, low, high N) N { return low + N(rng.Int64N(int64(high-low)+1)) }

// turn streams one call to its end, and returns its reply and how long it waited to be sent.
func (r *rig) turn(body string, headers ...string) (*http.Response, time.Duration) {
	asked := time.Now()
	response, err := r.start(r.t.Context(), http.MethodPost, string(chat), body, headers...)
	if err != nil {
		r.t.Error(err)
		return &http.Response{}, 0
	}
	defer response.Body.Close()
	waited := time.Since(asked)
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		r.t.Error(err)
	}
	switch response.StatusCode {
	case http.StatusOK:
		waited -= firstEvent
	case http.StatusTooManyRequests:
	default:
		r.t.Errorf("a call got status %d", response.StatusCode)
	}
	return response, waited
}

// obeyRetryAfter sleeps as a refusal asks, and a moment more, so that no two agents act at one instant.
func obeyRetryAfter(rng *rand.Rand, refusal http.Header) {
	seconds, _ := strconv.Atoi(refusal.Get("Retry-After"))
	time.Sleep(time.Duration(seconds)*time.Second + within(rng, time.Millisecond, 50*time.Millisecond))
}

func (c *crowd) running() bool { return time.Since(c.began) < loadWarmUp+loadMeasured }

func (c *crowd) measuring(at time.Time) bool {
	return at.Sub(c.began) >= loadWarmUp && at.Sub(c.began) < loadWarmUp+loadMeasured
}

// An agent makes calls of between half its size and all of it, which take 2 to 10 s.
type agent struct {
	user, key, conversation string
	size                    int64
}

// hire starts some agents for a new user, all within a millisecond.
func (c *crowd) hire(user string, agents int, size int64, work func(agent, *rand.Rand)) {
	key := c.newKey(api.KeyRequest{User: user})
	c.mu.Lock()
	c.users[user] = &experience{}
	c.mu.Unlock()
	for range agents {
		c.seeds++
		a, rng := agent{user, key, fmt.Sprint(c.seeds), size}, rand.New(rand.NewPCG(1, c.seeds))
		c.agents.Go(func() {
			time.Sleep(within(rng, 0, time.Millisecond))
			work(a, rng)
		})
	}
}

// call returns the headers of a refusal, or nil.
func (c *crowd) call(a agent, rng *rand.Rand) http.Header {
	tokens, asked := within(rng, a.size/2, a.size), time.Now()
	output := within(rng, tokens/200, tokens/30) + 1
	prompt := strings.Repeat("x", int(tokens-output-15)*4) + order(output, within(rng, 1500*time.Millisecond, 9500*time.Millisecond))
	response, waited := c.turn(chat.body(c.model, prompt, `"stream":true`), //nolint:bodyclose // turn closes it
		"Authorization", "Bearer "+a.key, repoHeader, openRepo, conversationHeader, a.conversation)

	c.mu.Lock()
	defer c.mu.Unlock()
	seen := &experience{}
	if c.measuring(asked) {
		seen = c.users[a.user]
	}
	if response.StatusCode != http.StatusOK {
		seen.refused++
		return response.Header
	}
	seen.tokens, seen.waits = seen.tokens+tokens, append(seen.waits, waited)
	return nil
}

// flatOut makes one call after another.
func (c *crowd) flatOut(a agent, rng *rand.Rand) {
	for c.running() {
		if refusal := c.call(a, rng); refusal != nil {
			obeyRetryAfter(rng, refusal)
		}
	}
}

// every makes calls at random intervals with this mean, whatever becomes of them.
func (c *crowd) every(mean time.Duration) func(agent, *rand.Rand) {
	return func(a agent, rng *rand.Rand) {
		for time.Sleep(within(rng, 0, mean)); c.running(); time.Sleep(within(rng, mean/2, mean*3/2)) {
			own := rand.New(rand.NewPCG(2, rng.Uint64()))
			c.agents.Go(func() { c.call(a, own) })
		}
	}
}

// atProvider waits for the agents, and sums up the measured minutes from the simulator's record.
func (c *crowd) atProvider() (rpm, tpm, limited float64) {
	c.agents.Wait()
	var attempts float64
	for _, record := range c.sim.Received() {
		if !c.measuring(record.At) {
			continue
		}
		if attempts++; record.Status == http.StatusTooManyRequests {
			limited++
		} else {
			rpm, tpm = rpm+1, tpm+float64(record.Usage.Input+record.Usage.Output)
		}
	}
	return rpm / loadMeasured.Minutes(), tpm / loadMeasured.Minutes(), limited / attempts
}

func percentile(waits []time.Duration, percent int) time.Duration {
	slices.Sort(waits)
	return waits[(len(waits)-1)*percent/100].Round(100 * time.Millisecond)
}

func TestOverloadUsesTheLimitWithoutPassingIt(t *testing.T) {
	const meanCall = largestCall * 3 / 4
	for _, test := range []struct {
		name, model    string
		size           int64
		fitsPerMinute  time.Duration
		early, flatOut bool
	}{
		{name: "RPM binds", model: contributor, size: 500, fitsPerMinute: loadContributorRPM},
		{name: "TPM binds", model: standard, size: largestCall, fitsPerMinute: loadStandardTPM / meanCall},
		{name: "TPM binds, debited early", model: standard, size: largestCall, fitsPerMinute: loadStandardTPM / meanCall, early: true},
		{name: "TPM binds, flat out", model: standard, size: largestCall, flatOut: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			if (test.early || test.flatOut) && !*fullStudy {
				t.Skip("only with -study; package ratelimit has a cheaper test of this load")
			}
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := newCrowd(t, test.model, test.early)
				work := c.flatOut
				if !test.flatOut {
					work = c.every(64 * time.Minute / (2 * test.fitsPerMinute)) // twice the limit in all
				}
				for user := range 8 {
					c.hire(fmt.Sprintf("dev-%02d", user), 8, test.size, work)
				}
				rpm, tpm, limited := c.atProvider()
				used := tpm / loadStandardTPM
				if test.model == contributor {
					used = rpm / loadContributorRPM
				}
				t.Logf("%.1f%% of the limit used; %.2f%% of attempts got the provider's 429", 100*used, 100*limited)
				if used < 0.95 || limited >= 0.005 {
					t.Error("want at least 95%, and under 0.5%")
				}
			})
		})
	}
}

func TestLightUsersBarelyWaitBehindAHeavyOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, standard, false)
		c.hire("heavy", 60, largestCall, c.flatOut)
		for user := range 9 { // 1.5% of the limit every 18 s is half of a tenth
			c.hire(fmt.Sprintf("dev-%02d", user), 1, largestCall, c.every(18*time.Second))
		}
		_, tpm, _ := c.atProvider()
		delete(c.users, "heavy")
		var light experience
		for _, user := range c.users {
			light.refused, light.waits = light.refused+user.refused, append(light.waits, user.waits...)
		}
		p95 := percentile(light.waits, 95)
		t.Logf("%d of the light users' %d calls were refused, and they waited %v at p95; %.1f%% of the limit used",
			light.refused, len(light.waits)+int(light.refused), p95, 100*tpm/loadStandardTPM)
		if light.refused > 0 || p95 >= 5*time.Second {
			t.Error("want none refused, and under 5 s")
		}
	})
}

func TestHeavyUsersGetEqualTokens(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCrowd(t, standard, false)
		for i, agents := range []int{8, 12, 16, 32} {
			c.hire(fmt.Sprintf("dev-%02d", i), agents, largestCall*int64(i+1)/4, c.flatOut)
		}
		c.agents.Wait()
		var sum, squares float64
		for _, user := range c.users {
			sum, squares = sum+float64(user.tokens), squares+float64(user.tokens*user.tokens)
		}
		jain := sum * sum / (float64(len(c.users)) * squares)
		if t.Logf("Jain's index of tokens is %.3f", jain); !(jain >= 0.95) {
			t.Error("want at least 0.95")
		}
	})
}
