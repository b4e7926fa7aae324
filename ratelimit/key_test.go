package ratelimit_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/tiergate/ratelimit"
)

// raceKey is race for the limits of one key.
func raceKey(t testing.TB, n int, limits ratelimit.Limits, limiters ...*ratelimit.Limiter) int {
	var started atomic.Int64
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			if _, err := limiters[i%len(limiters)].AcquireKey(t.Context(), "a", limits, 100); err == nil {
				started.Add(1)
			}
		})
	}
	calls.Wait()
	return int(started.Load())
}

func TestAKeysRequestsRefillEvenly(t *testing.T) {
	for _, rpm := range []int64{1, 7, 60, 113} {
		virtual(t, ratelimit.Limits{}, func(t *testing.T, l *ratelimit.Limiter) {
			limits := ratelimit.Limits{RPM: rpm}
			equal(t, "started", raceKey(t, 200, limits, l), int(rpm))
			for range 50 {
				_, err := l.AcquireKey(t.Context(), "a", limits, 1)
				wait := refusedFor(t, err, ratelimit.Busy)
				equal(t, "RetryAfter", wait.Round(time.Millisecond), (time.Minute / time.Duration(rpm)).Round(time.Millisecond))
				time.Sleep(wait)
				equal(t, "started after RetryAfter", raceKey(t, 3, limits, l), 1)
			}
		})
	}
}

func TestIdleKeysAreForgotten(t *testing.T) {
	virtual(t, ratelimit.Limits{}, func(t *testing.T, l *ratelimit.Limiter) {
		limits := ratelimit.Limits{RPM: 10, TPM: 1000}
		var long *ratelimit.Ticket
		for i := range 1000 {
			long, _ = l.AcquireKey(t.Context(), fmt.Sprint(i), limits, 10)
		}
		equal(t, "keys", l.Remembered(), 1000)
		time.Sleep(3 * time.Minute)
		equal(t, "keys", l.Remembered(), 0)

		long.Settle(1010)
		_, err := l.AcquireKey(t.Context(), "999", limits, 10)
		equal(t, "RetryAfter, once a call has outlived its key's state", refusedFor(t, err, ratelimit.Busy), window)
	})
}
