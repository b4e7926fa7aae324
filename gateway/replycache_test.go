package gateway_test

import (
	"strings"
	"testing"
	"time"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
)

const cacheOn = "cache: {enabled: true, ttl: 1m}\n"

func cached(p reply) string { return p.header.Get("X-Tiergate-Cache") }

func TestAHitReplaysTheReplyAtNoCost(t *testing.T) {
	bubble(t, rules+cacheOn, func(t *testing.T, r *rig) {
		eachMode(func(f format, stream string) {
			body := f.body("auto", "hello", stream)
			if f == responses {
				body = f.body("auto", "hello", stream, `"store":false`)
			}
			first := r.post(f, body, conversationHeader, "run-1")
			second := r.post(f, body, conversationHeader, "run-2")
			equal(t, "cache", cached(first)+" "+cached(second), "miss hit")
			equal(t, "body", second.body, first.body)
			equal(t, "type", second.header.Get("Content-Type"), strings.TrimSuffix(first.header.Get("Content-Type"), "; charset=utf-8"))
			row := r.row(second.header)
			equal(t, "row", row.Outcome+" "+row.Model+" "+row.Cost.String(), "cache_hit "+standard+" 0")
		})
		equal(t, "requests sent", r.sent(), 6)
	})
}

func TestTheCacheIsExactAndScoped(t *testing.T) {
	bubble(t, rules+cacheOn, func(t *testing.T, r *rig) {
		other := r.newKey(api.KeyRequest{User: "user-b"})
		r.ask("auto", repoHeader, openRepo)
		for name, headers := range map[string][]string{
			"another user":   {repoHeader, openRepo, "X-Api-Key", other},
			"another repo":   {repoHeader, openRepo + "2"},
			"another effort": {repoHeader, openRepo, "X-Tiergate-Effort", "low"},
			"another beta":   {repoHeader, openRepo, "Anthropic-Beta", "b"},
			"no-cache":       {repoHeader, openRepo, "Cache-Control", "no-cache"},
		} {
			equal(t, name, cached(r.ask("auto", headers...)), "miss")
		}
		equal(t, "the same call", cached(r.ask(contributor, repoHeader, openRepo)), "hit")
		r.reload(cacheOn)
		r.expect(r.ask(contributor, repoHeader, openRepo), "403 contributor_not_allowed")
		equal(t, "after the repo was closed", cached(r.ask("auto", repoHeader, openRepo)), "miss")
		time.Sleep(61 * time.Second)
		equal(t, "after the ttl", cached(r.ask("auto", repoHeader, openRepo)), "miss")
	})
}

func TestOnlyCompleteStatelessSuccessesAreCached(t *testing.T) {
	bubble(t, rules+cacheOn, func(t *testing.T, r *rig) {
		body := chat.body("auto", "hello", `"stream":true`)
		r.sim.Enqueue(sim.Reply{After: 2, Cut: sim.CutClean}, sim.Reply{After: 2, Cut: sim.CutError}, sim.Reply{Status: 400})
		for range 3 {
			r.post(chat, body)
		}
		r.post(chat, body, "Cache-Control", "no-store")
		r.post(chat, body)
		for range 2 {
			r.post(responses, responses.body("auto", "stored by default"))
		}
		equal(t, "requests sent", r.sent(), 7)
		r.reload(rules)
		equal(t, "with the cache off", cached(r.post(chat, body)), "")
	})
}
