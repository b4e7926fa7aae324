package sim_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/internal/sim"
)

func TestRequestsSlideOverAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		call := func(model string) result { return post(t, s, chat, ask(chat, model, "hi")) }
		equal(t, "remaining", call(contributor).header.Get("X-Ratelimit-Remaining-Requests"), "149")
		time.Sleep(20 * time.Second)
		s.Consume(contributor, 148, 0)
		equal(t, "call 150", call(contributor).status, 200)
		refused := call(contributor)
		equal(t, "call 151", at(refused.body, "error.code"), "rate_limit_exceeded")
		equal(t, "Retry-After", refused.header.Get("Retry-After"), "40")
		equal(t, "another model", call("muse-spark-1.2-contributor").status, 200)
		time.Sleep(40 * time.Second)
		equal(t, "once the first has left the window", call(contributor).status, 200)
		equal(t, "but only one", call(contributor).status, 429)
		equal(t, "429s counted", s.Totals()[contributor].Limited, 2)
	})
}

func TestTokensCountLateOrEarly(t *testing.T) {
	for early, whileRunning := range map[bool]int{false: 200, true: 429} {
		synctest.Test(t, func(t *testing.T) {
			s := sim.New(sim.Options{NoLimits: true, Limits: map[string]sim.Limits{standard: {TPM: 1000}}, ChargeEarly: early})
			s.Enqueue(sim.Reply{Usage: &sim.Usage{Input: 900, Cached: 900, Output: 100}, Latency: 10 * time.Second})
			body := ask(chat, standard, "hi")
			go post(t, s, chat, body)
			synctest.Wait()
			equal(t, "while the first runs", post(t, s, chat, body).status, whileRunning)
			time.Sleep(11 * time.Second)
			equal(t, "after it", post(t, s, chat, body).status, 429)
			time.Sleep(time.Minute)
			equal(t, "limit a minute on", post(t, s, chat, body).header.Get("X-Ratelimit-Limit-Tokens"), "1000")
			equal(t, "limit elsewhere", post(t, s, chat, ask(chat, contributor, "hi")).header.Get("X-Ratelimit-Limit-Tokens"), "")
		})
	}
}

func TestPromptCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		history := strings.Repeat("word", 1024)
		cached := func(model, text string) int64 {
			post(t, s, messages, ask(messages, model, text))
			return s.Last().Usage.Cached
		}
		equal(t, "cold", cached(standard, history), 0)
		equal(t, "grown", cached(standard, history+history), 1024)
		equal(t, "another model", cached(contributor, history), 0)
		equal(t, "another start", cached(standard, "W"+history[1:]), 0)
		time.Sleep(9 * time.Minute)
		equal(t, "still warm", cached(standard, history+history), 2048)
		time.Sleep(10 * time.Minute)
		equal(t, "expired", cached(standard, history), 0)
	})
}

func TestTiming(t *testing.T) {
	for _, stream := range []string{`"stream":true`, `"stream":false`} {
		synctest.Test(t, func(t *testing.T) {
			s := sim.New(sim.Options{Latency: 2 * time.Second})
			s.Enqueue(sim.Reply{Deltas: 99, Pace: time.Second, After: 3, Silence: time.Hour})
			start := time.Now()
			post(t, s, chat, ask(chat, standard, "hi", stream))
			equal(t, stream, time.Since(start), time.Hour+102*time.Second)
		})
	}
}
