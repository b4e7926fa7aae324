package ratelimit_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"example.com/tiergate/ratelimit"
)

type plannedCall struct {
	ratelimit.Request
	arrive, leave, last time.Duration
}

func drawCall(t *rapid.T) plannedCall {
	upTo := func(label string, seconds int) time.Duration {
		return time.Duration(rapid.IntRange(0, seconds*1000).Draw(t, label)) * time.Millisecond
	}
	return plannedCall{
		Request: ratelimit.Request{
			Model: model, User: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "user"), Batch: rapid.Bool().Draw(t, "batch"),
			Tokens: rapid.Int64Range(0, 1100).Draw(t, "tokens"), Bytes: rapid.Int64Range(0, 100).Draw(t, "bytes"),
			MaxWait: upTo("wait", 150),
		},
		arrive: upTo("arrive", 200), leave: upTo("leave", 300), last: upTo("last", 90),
	}
}

func TestNoMinutePassesTheLimitsAndNoCallItsDeadline(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		limits := ratelimit.Limits{RPM: rapid.Int64Range(1, 30).Draw(rt, "rpm"), TPM: 1000}
		bounds := ratelimit.Bounds{Calls: rapid.IntRange(0, 20).Draw(rt, "calls"), Bytes: rapid.Int64Range(0, 500).Draw(rt, "bytes")}
		calls := rapid.SliceOfN(rapid.Custom(drawCall), 20, 80).Draw(rt, "plan")
		synctest.Test(t, func(*testing.T) {
			l := ratelimit.New(ratelimit.Options{})
			defer l.Close()
			configure(l, limits, bounds)
			judge := provider{limits: limits, early: true}
			var mu sync.Mutex
			var running sync.WaitGroup
			for _, call := range calls {
				running.Go(func() {
					time.Sleep(call.arrive)
					ctx, cancel := context.WithTimeout(context.Background(), call.leave)
					defer cancel()
					asked := time.Now()
					ticket, err := l.Acquire(ctx, call.Request)
					status := l.Status()[0]
					mu.Lock()
					if waited := time.Since(asked); waited > min(call.MaxWait, call.leave) {
						rt.Errorf("%+v waited %v", call, waited)
					}
					if bounds.Calls > 0 && status.Queued > bounds.Calls || bounds.Bytes > 0 && status.QueuedBytes > bounds.Bytes {
						rt.Errorf("%+v is over %+v", status, bounds)
					}
					if err == nil && (judge.remaining().TPM < call.Tokens || !judge.start(call.Tokens)) {
						rt.Errorf("%+v passed the limits", call)
					}
					mu.Unlock()
					time.Sleep(call.last)
					ticket.Settle(call.Tokens)
				})
			}
			running.Wait()
			time.Sleep(4 * time.Minute)
			if status := l.Status()[0]; status != (ratelimit.ModelStatus{Model: model, Limit: limits}) || l.Remembered() > 0 {
				rt.Errorf("left behind: %+v, and state for %d users", status, l.Remembered())
			}
		})
	})
}
