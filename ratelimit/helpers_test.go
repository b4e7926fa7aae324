package ratelimit_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"example.com/tiergate/ratelimit"
)

const model = "spark"

// window is how long a call made on a whole tenth of a second holds its place.
const window = time.Minute + 300*time.Millisecond

func TestMain(m *testing.M) {
	// A closed go-redis client may still be asleep between two dials.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

func newLimiter(t testing.TB, opts ratelimit.Options, limits ratelimit.Limits) *ratelimit.Limiter {
	l := ratelimit.New(opts)
	t.Cleanup(l.Close)
	configure(l, limits, ratelimit.Bounds{})
	return l
}

func configure(l *ratelimit.Limiter, limits ratelimit.Limits, bounds ratelimit.Bounds) {
	l.Configure(map[string]ratelimit.Limits{model: limits}, bounds)
}

// virtual runs a test in virtual time, with a limiter in memory.
func virtual(t *testing.T, limits ratelimit.Limits, test func(*testing.T, *ratelimit.Limiter)) {
	synctest.Test(t, func(t *testing.T) { test(t, newLimiter(t, ratelimit.Options{}, limits)) })
}

// try asks for a call that does not wait.
func try(l *ratelimit.Limiter, tokens int64) (*ratelimit.Ticket, error) {
	return l.Acquire(context.Background(), ratelimit.Request{Model: model, User: "user-a", Tokens: tokens})
}

func mustStart(t testing.TB, l *ratelimit.Limiter, tokens int64) *ratelimit.Ticket {
	t.Helper()
	ticket, err := try(l, tokens)
	if err != nil {
		t.Fatalf("a call of %d tokens: %v", tokens, err)
	}
	return ticket
}

func mustRefuse(t testing.TB, l *ratelimit.Limiter, tokens int64, cause ratelimit.Cause) time.Duration {
	t.Helper()
	_, err := try(l, tokens)
	return refusedFor(t, err, cause)
}

// refusedFor checks the cause of a refusal and returns its RetryAfter.
func refusedFor(t testing.TB, err error, cause ratelimit.Cause) time.Duration {
	t.Helper()
	refusal, ok := errors.AsType[*ratelimit.Refusal](err)
	if !ok || refusal.Cause != cause {
		t.Fatalf("got %v, want a refusal for the cause %v", err, cause)
	}
	return refusal.RetryAfter
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// pending is a call made in the background.
type pending struct {
	leave  context.CancelFunc
	done   chan struct{}
	ticket *ratelimit.Ticket
	err    error
	waited time.Duration
}

func begin(l *ratelimit.Limiter, req ratelimit.Request) *pending {
	ctx, leave := context.WithCancel(context.Background())
	p, asked := &pending{leave: leave, done: make(chan struct{})}, time.Now()
	if req.Model == "" {
		req.Model = model
	}
	go func() {
		defer close(p.done)
		p.ticket, p.err = l.Acquire(ctx, req)
		p.waited = time.Since(asked)
	}()
	return p
}

// join is begin in virtual time: on return the call is queued or answered.
func join(l *ratelimit.Limiter, req ratelimit.Request) *pending {
	p := begin(l, req)
	synctest.Wait()
	return p
}

// started waits for the call to start and returns how long that took.
func (p *pending) started(t testing.TB) time.Duration {
	t.Helper()
	if <-p.done; p.err != nil {
		t.Fatalf("the call did not start: %v", p.err)
	}
	return p.waited
}

func (p *pending) refused(t testing.TB, cause ratelimit.Cause) time.Duration {
	t.Helper()
	<-p.done
	return refusedFor(t, p.err, cause)
}

// requests is a provider's report that says nothing of tokens.
func requests(limit, remaining int64) ratelimit.Headroom {
	return ratelimit.Headroom{Limit: ratelimit.Limits{RPM: limit, TPM: -1}, Remaining: ratelimit.Limits{RPM: remaining, TPM: -1}}
}

func eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happens that %s", what)
		}
	}
}
