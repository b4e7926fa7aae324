package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/ratelimit"
)

// order queues calls behind a pause, one for each letter, and returns the
// letters in the order in which they start. A letter is a user, and capitals
// are batch calls.
func order(t *testing.T, l *ratelimit.Limiter, letters string, tokens map[rune]int64) string {
	l.Pause(model, time.Second)
	calls := map[*pending]rune{}
	var all []*pending
	for _, letter := range letters {
		p := join(l, ratelimit.Request{User: string(letter), Batch: letter < 'a', Tokens: tokens[letter], MaxWait: time.Hour})
		calls[p], all = letter, append(all, p)
	}
	for _, p := range all {
		p.started(t)
	}
	// Each start leaves less of the limit than the one before it.
	slices.SortFunc(all, func(a, b *pending) int {
		return int(b.ticket.Headroom().Remaining.RPM - a.ticket.Headroom().Remaining.RPM)
	})
	var got strings.Builder
	for _, p := range all {
		got.WriteRune(calls[p])
	}
	return got.String()
}

func TestOrder(t *testing.T) {
	for _, c := range []struct {
		name, arrive, start string
		tokens              map[rune]int64
	}{
		{"users take turns", "aaaabbc", "abcabaa", nil},
		{"turns are by tokens", "aaabbbbbbb", "abbbabbbab", map[rune]int64{'a': 3100, 'b': 1100}},
		{"interactive goes first", "AAAbbb", "bbbAAA", nil},
		{"batch is not starved", "AAbbbbbbbbbbbb", "bbbbbbbbbAbbbA", map[rune]int64{'A': 1000, 'b': 1010}},
		{"batch users take turns", "AAABB", "ABABA", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			virtual(t, ratelimit.Limits{RPM: 1000, TPM: 100_000}, func(t *testing.T, l *ratelimit.Limiter) {
				equal(t, "order", order(t, l, c.arrive, c.tokens), c.start)
			})
		})
	}
}

func TestAnUnderestimateCostsItsUserTurns(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 1000, TPM: 100_000}, func(t *testing.T, l *ratelimit.Limiter) {
		l.Pause(model, time.Second)
		first := join(l, ratelimit.Request{User: "a", Tokens: 1000, MaxWait: time.Minute})
		first.started(t)
		first.ticket.Settle(2500)
		equal(t, "order", order(t, l, "aabbbb", map[rune]int64{'a': 1000, 'b': 1000}), "bbbaba")
	})
}

func TestALargeCallIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic(t, provider{limits: standardLimits, early: true})
		for user := range 20 {
			tr.flatOut(3, ratelimit.Request{User: fmt.Sprint(user), Tokens: 40_000})
		}
		time.Sleep(3 * time.Minute)
		large := join(tr.limiter, ratelimit.Request{User: "large", Tokens: standardLimits.TPM / 2, MaxWait: 45 * time.Second})
		large.started(t)
		large.ticket.Cancel()
		tr.agents.Wait()
	})
}

func TestRetryAfterIsTrue(t *testing.T) {
	virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 300)
		time.Sleep(10 * time.Second)
		mustStart(t, l, 600)
		call := join(l, ratelimit.Request{Tokens: 500, MaxWait: 55 * time.Second})
		wait := call.refused(t, ratelimit.Busy)
		equal(t, "time to the refusal", call.waited, 0)
		equal(t, "RetryAfter", wait, window)
		time.Sleep(wait - time.Millisecond)
		mustRefuse(t, l, 500, ratelimit.Busy)
		time.Sleep(time.Millisecond)
		mustStart(t, l, 500)
	})
}

func TestRefusalCountsTheCallsAhead(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 1}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 1)
		second := join(l, ratelimit.Request{MaxWait: 90 * time.Second})
		third := join(l, ratelimit.Request{MaxWait: 90 * time.Second})
		equal(t, "RetryAfter", third.refused(t, ratelimit.Busy), 2*window)
		equal(t, "time to the refusal", third.waited, 0)
		equal(t, "wait", second.started(t), window)
	})
}

func TestAWaiterIsRefusedAsSoonAsItsChanceIsGone(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*ratelimit.Limiter, *ratelimit.Ticket)
		cause ratelimit.Cause
	}{
		"a pause":        {func(l *ratelimit.Limiter, _ *ratelimit.Ticket) { l.Pause(model, time.Minute) }, ratelimit.Busy},
		"a late excess":  {func(_ *ratelimit.Limiter, first *ratelimit.Ticket) { first.Settle(2000) }, ratelimit.Busy},
		"a closed queue": {func(l *ratelimit.Limiter, _ *ratelimit.Ticket) { l.Close() }, ratelimit.Busy},
		"a lower limit": {func(l *ratelimit.Limiter, _ *ratelimit.Ticket) {
			configure(l, ratelimit.Limits{TPM: 400}, ratelimit.Bounds{})
		}, ratelimit.TooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
				first := mustStart(t, l, 900)
				waiter := join(l, ratelimit.Request{Tokens: 500, MaxWait: 65 * time.Second})
				time.Sleep(10500 * time.Millisecond)
				c.event(l, first)
				waiter.refused(t, c.cause)
				equal(t, "time to the refusal", waiter.waited, 10500*time.Millisecond)
			})
		})
	}
}

func TestALeaverFreesItsPlace(t *testing.T) {
	virtual(t, ratelimit.Limits{TPM: 1000}, func(t *testing.T, l *ratelimit.Limiter) {
		mustStart(t, l, 600)
		large := join(l, ratelimit.Request{Tokens: 900, Bytes: 70, MaxWait: math.MaxInt64})
		small := join(l, ratelimit.Request{Tokens: 100, Bytes: 7, MaxWait: math.MaxInt64})
		equal(t, "queued bytes", l.Status()[0].QueuedBytes, 77)
		mustRefuse(t, l, 100, ratelimit.Busy)
		time.Sleep(1500 * time.Millisecond)
		large.leave()
		equal(t, "wait", small.started(t), 1500*time.Millisecond)
		if <-large.done; !errors.Is(large.err, context.Canceled) {
			t.Errorf("the leaver got %v", large.err)
		}
		equal(t, "status", l.Status()[0], ratelimit.ModelStatus{
			Model: model, Limit: ratelimit.Limits{TPM: 1000}, Used: ratelimit.Limits{RPM: 2, TPM: 700},
		})
	})
}

func TestAFullQueueTurnsAwayWhoeverHoldsMostOfIt(t *testing.T) {
	for name, bounds := range map[string]ratelimit.Bounds{"calls": {Calls: 4}, "bytes": {Bytes: 400}} {
		t.Run(name, func(t *testing.T) {
			virtual(t, ratelimit.Limits{}, func(t *testing.T, l *ratelimit.Limiter) {
				configure(l, ratelimit.Limits{}, bounds)
				l.Pause(model, 10*time.Second)
				l.Pause("other", 10*time.Second)
				call := func(model, user string) *pending {
					return join(l, ratelimit.Request{Model: model, User: user, Bytes: 100, MaxWait: time.Minute})
				}
				hog := []*pending{call(model, "hog"), call(model, "hog"), call(model, "hog"), call(model, "hog")}
				equal(t, "RetryAfter", call(model, "hog").refused(t, ratelimit.QueueFull), 10*time.Second)

				others := []*pending{call(model, "user-a"), call("other", "user-b")}
				hog[3].refused(t, ratelimit.QueueFull)
				hog[2].refused(t, ratelimit.QueueFull)
				call(model, "user-a").refused(t, ratelimit.QueueFull)
				for _, p := range append(others, hog[:2]...) {
					equal(t, "wait", p.started(t), 10*time.Second)
				}
			})
		})
	}
}

func TestABodyTooLargeToQueueDisplacesNobody(t *testing.T) {
	virtual(t, ratelimit.Limits{}, func(t *testing.T, l *ratelimit.Limiter) {
		configure(l, ratelimit.Limits{}, ratelimit.Bounds{Bytes: 100})
		join(l, ratelimit.Request{Bytes: 500}).started(t)
		l.Pause(model, time.Second)
		small := join(l, ratelimit.Request{User: "user-a", Bytes: 90, MaxWait: time.Minute})
		join(l, ratelimit.Request{User: "user-b", Bytes: 500, MaxWait: time.Minute}).refused(t, ratelimit.QueueFull)
		small.started(t)
	})
}

func TestBurstsArePacedOnlyAfterTheWindowWasFull(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 120}, func(t *testing.T, l *ratelimit.Limiter) {
		burst := func() (atOnce int, last time.Duration) {
			var calls []*pending
			for range 120 {
				calls = append(calls, join(l, ratelimit.Request{MaxWait: time.Minute}))
			}
			for _, p := range calls {
				if last = p.started(t); last == 0 {
					atOnce++
				}
			}
			return atOnce, last
		}
		atOnce, _ := burst()
		equal(t, "started at once in an idle window", atOnce, 120)

		time.Sleep(mustRefuse(t, l, 1, ratelimit.Busy))
		if atOnce, last := burst(); atOnce > 15 || last < 50*time.Second {
			t.Errorf("%d started at once and the last after %v; want them spread over the minute", atOnce, last)
		}

		time.Sleep(3 * time.Minute)
		atOnce, _ = burst()
		equal(t, "started at once after a lull", atOnce, 120)
	})
}

func TestAPauseDoesNotEndInAStampede(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 60}, func(t *testing.T, l *ratelimit.Limiter) {
		l.Pause(model, 5*time.Second)
		first, second := join(l, ratelimit.Request{MaxWait: time.Minute}), join(l, ratelimit.Request{MaxWait: time.Minute})
		equal(t, "first wait", first.started(t), 5*time.Second)
		equal(t, "second wait", second.started(t).Round(time.Second), 6*time.Second)
	})
}

func TestThePaceAloneRefusesNobody(t *testing.T) {
	virtual(t, ratelimit.Limits{RPM: 120}, func(t *testing.T, l *ratelimit.Limiter) {
		for range 3 {
			for range 120 {
				mustStart(t, l, 1)
			}
			time.Sleep(mustRefuse(t, l, 1, ratelimit.Busy))
		}
	})
}

func TestReplicasWithoutRedisKeepToAShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, ratelimit.Options{Replicas: func() int { return 3 }}, ratelimit.Limits{RPM: 30, TPM: 900})
		large := mustStart(t, l, 800) // more than a share, so it runs alone
		mustRefuse(t, l, 1, ratelimit.Busy)
		large.Cancel()
		equal(t, "started", race(t, 30, ratelimit.Request{Tokens: 1}, l), 10)
		equal(t, "started by one key", raceKey(t, 9, ratelimit.Limits{RPM: 6}, l), 2)
		equal(t, "degraded", l.Degraded(), false)
	})
}
