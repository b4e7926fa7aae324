package ratelimit_test

import (
	"testing"
	"time"

	"example.com/tiergate/ratelimit"
)

func tokens(limit, remaining int64) ratelimit.Headroom {
	return ratelimit.Headroom{Limit: ratelimit.Limits{RPM: -1, TPM: limit}, Remaining: ratelimit.Limits{RPM: -1, TPM: remaining}}
}

func TestAReportedLimitAppliesUpToTheConfiguredOne(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 100}, func(t *testing.T, l *ratelimit.Limiter) {
		for _, c := range []struct{ reported, want int64 }{{60, 60}, {-1, 60}, {0, 60}, {80, 80}, {150, 100}} {
			mustStart(t, l, 1).Observe(requests(c.reported, -1))
			equal(t, "limit", l.Status()[0].Limit.RPM, c.want)
		}
	})
}

func TestALimitTooLowForAnyCallIsForgotten(t *testing.T) {
	virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 500).Observe(tokens(10, 0))
		mustRefuse(t, l, 500, ratelimit.TooLarge)
		time.Sleep(10 * time.Minute)
		mustStart(t, l, 500)
	})
}

func TestOutsideUseFadesOrIsWithdrawn(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 100}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 1).Observe(requests(100, 0))
		probe := join(l, ratelimit.Request{MaxWait: 45 * time.Second})
		if waited := probe.started(t); waited < 20*time.Second || waited > 21*time.Second {
			t.Errorf("the next call waited %v, want just over 20 s", waited)
		}
		mustRefuse(t, l, 1, ratelimit.Busy)
		probe.ticket.Observe(requests(100, 98))
		equal(t, "started", race(t, 100, ratelimit.Request{}, l), 98)
	})
}

func TestOthersDoNotEatIntoALowerConfiguredLimit(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 10}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 1).Observe(requests(100, 50))
		equal(t, "started", race(t, 20, ratelimit.Request{}, l), 9)
	})
}

func TestOwnCallsAreNotTakenForOutsideUse(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 100}, func(t *testing.T, l *ratelimit.Limiter) {
		first, second, third := mustStart(t, l, 1), mustStart(t, l, 1), mustStart(t, l, 1)
		first.Observe(requests(100, 97)) // it reached the provider last
		equal(t, "outside, when overtaken", l.Status()[0].Outside.RPM, 0)
		time.Sleep(2 * time.Minute)
		third.Observe(requests(100, 97))
		equal(t, "outside, after a slow reply", l.Status()[0].Outside.RPM, 0)
		second.Observe(requests(100, 0))
		equal(t, "outside, by an outdated report", l.Status()[0].Outside.RPM, 0)
	})
}

func TestAnUnderestimateIsNotCountedTwice(t *testing.T) {
	virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
		ticket := mustStart(t, l, 10)
		ticket.Observe(tokens(1000, 400))
		mustRefuse(t, l, 401, ratelimit.Busy)
		ticket.Settle(600)
		mustRefuse(t, l, 401, ratelimit.Busy)
		mustStart(t, l, 400)
	})
}

func TestTokensCountFromACallsEndUnlessTheProviderDebitsEarly(t *testing.T) {
	for name, c := range map[string]struct {
		debited int64 // by the provider, as each call starts
		paused  bool
		want    time.Duration
	}{
		"late":           {0, false, window},
		"early":          {100, false, window - 20*time.Second},
		"early, but 429": {100, true, window},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
				var tickets []*ratelimit.Ticket
				for i := range int64(10) {
					tickets = append(tickets, mustStart(t, l, 100))
					tickets[i].Observe(tokens(1000, 1000-(i+1)*c.debited))
				}
				if c.paused {
					l.Pause(model, time.Second)
				}
				time.Sleep(20 * time.Second)
				for _, ticket := range tickets {
					ticket.Settle(100)
				}
				equal(t, "RetryAfter", mustRefuse(t, l, 100, ratelimit.Busy), c.want)
			})
		})
	}
}
