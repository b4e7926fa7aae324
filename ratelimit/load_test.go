package ratelimit_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/ratelimit"
)

// These tests run ten minutes of traffic, after one that is not counted,
// against a provider with an exact sliding minute.
const (
	warmUp   = time.Minute
	measured = 10 * time.Minute
)

type debit struct {
	at               time.Time
	requests, tokens int64
}

type provider struct {
	limits ratelimit.Limits
	early  bool // whether tokens are debited when a call starts
	debits []debit
}

func (p *provider) remaining() ratelimit.Limits {
	p.debits = slices.DeleteFunc(p.debits, func(d debit) bool { return time.Since(d.at) >= time.Minute })
	left := p.limits
	for _, d := range p.debits {
		left.RPM, left.TPM = left.RPM-d.requests, left.TPM-d.tokens
	}
	return ratelimit.Limits{RPM: max(left.RPM, 0), TPM: max(left.TPM, 0)}
}

func (p *provider) start(tokens int64) bool {
	if left := p.remaining(); left.RPM < 1 || left.TPM < tokens*95/100 { // only the input is known yet
		return false
	}
	if !p.early {
		tokens = 0
	}
	p.debits = append(p.debits, debit{time.Now(), 1, tokens})
	return true
}

func (p *provider) finish(tokens int64) {
	if !p.early {
		p.debits = append(p.debits, debit{time.Now(), 0, tokens})
	}
}

type userStats struct {
	calls, tokens, refused int64
	waits                  []time.Duration
}

// traffic drives a limiter as the gateway does.
type traffic struct {
	limiter *ratelimit.Limiter
	began   time.Time
	agents  sync.WaitGroup
	seeds   uint64

	mu                 sync.Mutex
	provider           provider
	attempts, rejected int
	users              map[string]*userStats
}

func newTraffic(t *testing.T, p provider) *traffic {
	return &traffic{limiter: newLimiter(t, ratelimit.Options{}, p.limits), began: time.Now(), provider: p, users: map[string]*userStats{}}
}

func (tr *traffic) running() bool { return time.Since(tr.began) < warmUp+measured }

func (tr *traffic) spawn(agent func(*rand.Rand)) {
	tr.seeds++
	rng := rand.New(rand.NewPCG(1, tr.seeds))
	tr.agents.Go(func() {
		time.Sleep(between(rng, 0, time.Millisecond)) // without ties, every run is the same
		agent(rng)
	})
}

func (tr *traffic) locked(f func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	f()
}

// count runs f on a user's figures, during the measured minutes.
func (tr *traffic) count(user string, f func(*userStats)) {
	if time.Since(tr.began) >= warmUp && tr.running() {
		tr.locked(func() {
			tr.users[user] = cmp.Or(tr.users[user], &userStats{})
			f(tr.users[user])
		})
	}
}

func between[N ~int64](rng *rand.Rand, low, high N) N { return low + N(rng.Int64N(int64(high-low)+1)) }

// call makes one call whose estimate is up to a tenth off, and after a refusal
// sleeps as it was told to.
func (tr *traffic) call(rng *rand.Rand, req ratelimit.Request) {
	tokens, asked := req.Tokens, time.Now()
	req.Model, req.Tokens = model, between(rng, tokens*9/10, tokens*11/10)
	for backoff := 500 * time.Millisecond; ; {
		req.MaxWait = 45*time.Second - time.Since(asked)
		ticket, err := tr.limiter.Acquire(context.Background(), req)
		if refusal, ok := errors.AsType[*ratelimit.Refusal](err); ok {
			tr.count(req.User, func(s *userStats) { s.refused++ })
			time.Sleep(refusal.RetryAfter + between(rng, 0, time.Millisecond))
			return
		}
		time.Sleep(between(rng, time.Millisecond, 20*time.Millisecond))
		var started bool
		var left ratelimit.Limits
		tr.locked(func() { started, left = tr.provider.start(tokens), tr.provider.remaining() })
		tr.count(req.User, func(s *userStats) {
			if tr.attempts++; !started {
				tr.rejected++
				return
			}
			s.calls, s.tokens = s.calls+1, s.tokens+tokens
			if asked.Sub(tr.began) >= warmUp {
				s.waits = append(s.waits, time.Since(asked))
			}
		})
		if !started {
			tr.limiter.Pause(model, backoff)
			backoff *= 2
			ticket.Cancel()
			continue
		}
		time.Sleep(between(rng, 100*time.Millisecond, time.Second))
		ticket.Observe(ratelimit.Headroom{Limit: tr.provider.limits, Remaining: left})
		time.Sleep(between(rng, time.Second, 12*time.Second))
		tr.locked(func() { tr.provider.finish(tokens) })
		ticket.Settle(tokens)
		return
	}
}

// flatOut runs agents that make one call after another, of up to so many tokens.
func (tr *traffic) flatOut(agents int, req ratelimit.Request) {
	for range agents {
		tr.spawn(func(rng *rand.Rand) {
			for call := req; tr.running(); {
				call.Tokens = between(rng, req.Tokens/2, req.Tokens)
				tr.call(rng, call)
			}
		})
	}
}

func (tr *traffic) perMinute() (total ratelimit.Limits) {
	for _, s := range tr.users {
		total.RPM, total.TPM = total.RPM+s.calls, total.TPM+s.tokens
	}
	minutes := int64(measured / time.Minute)
	return ratelimit.Limits{RPM: total.RPM / minutes, TPM: total.TPM / minutes}
}

func (tr *traffic) use() float64 {
	got, limits := tr.perMinute(), tr.provider.limits
	return max(float64(got.RPM)/float64(limits.RPM), float64(got.TPM)/float64(limits.TPM))
}

var (
	contributorLimits = ratelimit.Limits{RPM: 150, TPM: 3_000_000}
	standardLimits    = ratelimit.Limits{RPM: 3000, TPM: 4_000_000}
)

// eachDebit runs a test against a provider that debits tokens early, and one that does so late.
func eachDebit(t *testing.T, limits ratelimit.Limits, test func(*testing.T, *traffic)) {
	for name, early := range map[string]bool{"debited early": true, "debited late": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newTraffic(t, provider{limits: limits, early: early})) })
		})
	}
}

func TestOverloadUsesTheLimitWithoutPassingIt(t *testing.T) {
	for _, c := range []struct {
		name   string
		limits ratelimit.Limits
		tokens int64
	}{
		{"requests bind", contributorLimits, 10_000},
		{"tokens bind", standardLimits, 80_000},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachDebit(t, c.limits, func(t *testing.T, tr *traffic) {
				for user := range 8 {
					tr.flatOut(8, ratelimit.Request{User: fmt.Sprint(user), Tokens: c.tokens})
				}
				tr.agents.Wait()
				t.Logf("used %.1f%%; the provider refused %d of %d", 100*tr.use(), tr.rejected, tr.attempts)
				if tr.use() < 0.95 || tr.rejected*200 >= tr.attempts {
					t.Error("want at least 95% used and under 0.5% refused")
				}
			})
		})
	}
}

func TestLightUsersBarelyWaitBehindAHeavyOne(t *testing.T) {
	eachDebit(t, standardLimits, func(t *testing.T, tr *traffic) {
		tr.flatOut(60, ratelimit.Request{User: "heavy", Tokens: 80_000})
		for range 9 {
			user := fmt.Sprint("light-", tr.seeds)
			tr.spawn(func(rng *rand.Rand) {
				// 60,000 tokens every 18 s is a twentieth of the limit.
				for next := time.Now().Add(between(rng, 0, 18*time.Second)); tr.running(); {
					time.Sleep(time.Until(next))
					next = time.Now().Add(between(rng, 9*time.Second, 27*time.Second))
					own := rand.New(rand.NewPCG(2, rng.Uint64()))
					tr.agents.Go(func() { tr.call(own, ratelimit.Request{User: user, Tokens: between[int64](own, 40_000, 80_000)}) })
				}
			})
		}
		tr.agents.Wait()
		var waits []time.Duration
		var refused int64
		for user, s := range tr.users {
			if user != "heavy" {
				waits, refused = append(waits, s.waits...), refused+s.refused
			}
		}
		slices.Sort(waits)
		p95 := waits[len(waits)*95/100]
		t.Logf("%d light calls, %d refused, p95 wait %v; %.1f%% used", len(waits), refused, p95, 100*tr.use())
		if refused > 0 || p95 >= 5*time.Second {
			t.Error("want none refused and a p95 under 5 s")
		}
	})
}

func TestHeavyUsersGetEqualTokens(t *testing.T) {
	eachDebit(t, standardLimits, func(t *testing.T, tr *traffic) {
		for i, agents := range []int{4, 8, 16, 32, 60} {
			tr.flatOut(agents*2, ratelimit.Request{User: fmt.Sprint(i), Tokens: 80_000 / int64(5-i)})
		}
		tr.agents.Wait()
		var sum, squares float64
		for _, s := range tr.users {
			sum, squares = sum+float64(s.tokens), squares+float64(s.tokens)*float64(s.tokens)
		}
		jain := sum * sum / (5 * squares)
		if t.Logf("Jain's index is %.4f", jain); jain < 0.99 {
			t.Error("want at least 0.99")
		}
	})
}

func TestBatchGetsATenthUnderOverload(t *testing.T) {
	eachDebit(t, standardLimits, func(t *testing.T, tr *traffic) {
		tr.flatOut(30, ratelimit.Request{User: "user-a", Tokens: 80_000})
		tr.flatOut(30, ratelimit.Request{User: "ci-bot", Tokens: 80_000, Batch: true})
		tr.agents.Wait()
		batch := float64(tr.users["ci-bot"].tokens) / float64(tr.users["ci-bot"].tokens+tr.users["user-a"].tokens)
		if t.Logf("batch got %.1f%%", 100*batch); batch < 0.08 || batch > 0.12 {
			t.Error("want about 10%")
		}
	})
}

func TestAnotherClientOfTheTeamIsLeftItsPart(t *testing.T) {
	for _, c := range []struct {
		name    string
		limits  ratelimit.Limits
		tokens  int64
		outside debit // each second, two fifths of the binding limit
	}{
		{"requests bind", contributorLimits, 10_000, debit{requests: 1}},
		{"tokens bind", standardLimits, 80_000, debit{tokens: 26_667}},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachDebit(t, c.limits, func(t *testing.T, tr *traffic) {
				tr.flatOut(64, ratelimit.Request{User: "user-a", Tokens: c.tokens})
				tr.spawn(func(*rand.Rand) {
					for d := c.outside; tr.running(); time.Sleep(time.Second) {
						d.at = time.Now()
						tr.locked(func() { tr.provider.debits = append(tr.provider.debits, d) })
					}
				})
				// The opening burst is answered before the other client has used
				// anything, so it takes some 429s in the second minute to find it.
				time.Sleep(2 * time.Minute)
				tr.locked(func() {
					t.Logf("the provider refused %d in the second minute", tr.rejected)
					tr.attempts, tr.rejected = 0, 0
				})
				tr.agents.Wait()
				t.Logf("used %.1f%% of the rest; the provider refused %d of %d", 100*tr.use()/0.6, tr.rejected, tr.attempts)
				if tr.use()/0.6 < 0.85 || tr.rejected*50 >= tr.attempts {
					t.Error("want at least 85% used and under 2% refused")
				}
			})
		})
	}
}
