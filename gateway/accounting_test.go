package gateway_test

import (
	"bufio"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
	"example.com/tiergate/pricing"
)

func TestCachedAndReasoningTokensAreChargedOnce(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for model, want := range map[string]string{standard: "0.03025", contributor: "0.00138"} {
			eachMode(func(f format, stream string) {
				r.sim.Enqueue(sim.Reply{Usage: &sim.Usage{Input: 100_000, Cached: 90_000, Output: 1000, Reasoning: 800}})
				got := r.expect(r.post(f, f.body(model, "hello", stream), repoHeader, openRepo), "200 "+model+" repo_open")
				row := r.row(got.header)
				equal(t, "cost", row.Cost.String(), want)
				equal(t, "usage", row.Usage, api.Usage{InputTokens: 100_000, CachedTokens: 90_000, OutputTokens: 1000, ReasoningTokens: 800})
				equal(t, "source and outcome", row.UsageSource+" "+row.Outcome, "provider completed")
				equal(t, "Standard and list cost", row.StandardCost.String()+" "+row.ListCost.String(), "0.03025 0.12925")
				if stream == `"stream":false` {
					equal(t, "cost header", got.header.Get("X-Tiergate-Cost-Usd"), want)
				}
			})
		}
	})
}

func TestSearchesAndTheLongContextStepArePriced(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for _, stream := range []string{`"stream":false`, `"stream":true`} {
			r.sim.Enqueue(sim.Reply{Usage: &sim.Usage{Input: 1000, Output: 1000}, Searches: 2, PageOpens: 3})
			equal(t, "two searches", r.row(r.post(responses, responses.body(standard, "hello", stream)).header).Cost.String(), "0.0105")
		}
		for input, want := range map[int64]string{200_000: "0.0205", 300_000: "0.0915"} {
			r.sim.Enqueue(sim.Reply{Usage: &sim.Usage{Input: input, Output: 1000}})
			equal(t, "Ember", r.row(r.ask("muse-ember-1.0").header).Cost.String(), want)
		}
	})
}

func TestANewPriceLeavesThePastAlone(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.sim.SetScript(func(*sim.Request) sim.Reply { return sim.Reply{Usage: &sim.Usage{Input: 1000, Output: 1000}} })
		first := r.ask(standard)
		r.reload(rules + "models: [{id: muse-spark-1.3, prices: [{from: 2000-01-02, input: 2.50, cached_input: 0.30, output: 8.50}]}]")
		equal(t, "today", r.row(r.ask(standard).header).Cost.String(), "0.0055")
		r.close()
		time.Sleep(24 * time.Hour)
		r.open()
		equal(t, "tomorrow", r.row(r.ask(standard).header).Cost.String(), "0.011")
		equal(t, "the first row", r.row(first.header).Cost.String(), "0.0055")
		equal(t, "the first day", get[api.Spend](r, "/spend?by=day&from=2000-01-01&to=2000-01-02").TotalUSD.String(), "0.011")
	})
}

func TestTheRowIsCommittedBeforeSendingAndSettledBeforeTheEnd(t *testing.T) {
	ends := map[format]string{responses: "response.completed", chat: "[DONE]", messages: "message_stop"}
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.sim.SetScript(func(*sim.Request) sim.Reply {
			if rows := r.rows(); len(rows) == 0 || rows[0].Outcome != "in_flight" {
				t.Errorf("the provider has the call, and the ledger has %+v", rows)
			}
			return sim.Reply{Pace: time.Second}
		})
		for f, end := range ends {
			time.Sleep(time.Second)
			response, err := r.start(t.Context(), http.MethodPost, string(f), f.body(standard, "hello", `"stream":true`))
			r.must(err)
			lines := bufio.NewScanner(response.Body)
			for lines.Scan() && !strings.Contains(lines.Text(), end) {
				continue
			}
			row := r.row(response.Header)
			equal(t, "at "+lines.Text(), row.Outcome+" "+row.UsageSource, "completed provider")
			response.Body.Close()
		}
	})
}

func TestHangingUpIsNotFree(t *testing.T) {
	for name, script := range map[string]sim.Reply{
		"before the headers": {Latency: time.Hour},
		"in silence":         {After: 1, Silence: time.Hour},
		"in mid-stream":      {Pace: 500 * time.Millisecond, Deltas: 100},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, rules, func(t *testing.T, r *rig) {
				eachMode(func(f format, stream string) {
					r.sim.Enqueue(script)
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
					defer cancel()
					if response, err := r.start(ctx, http.MethodPost, string(f), f.body(standard, strings.Repeat("word ", 800), stream)); err == nil {
						for lines := bufio.NewScanner(response.Body); lines.Scan(); {
							continue
						}
						response.Body.Close()
					}
					synctest.Wait()
					equal(t, "calls running at the provider", r.sim.InFlight(), 0)
					row := r.rows()[0]
					equal(t, "row", row.Outcome+" "+row.UsageSource, "cancelled estimated")
					if row.InputTokens < 1000 || row.InputTokens > 1100 || row.Cost <= 0 || row.Cost > pricing.Dollar/100 {
						t.Errorf("%s %s: the estimate is not from the input and the output relayed: %+v", f, stream, row)
					}
				})
				equal(t, "rows", len(r.rows()), 6)
			})
		})
	}
}

func TestAReplyWithoutUsageIsEstimated(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		eachMode(func(f format, stream string) {
			r.sim.Enqueue(sim.Reply{NoUsage: true, Text: strings.Repeat("word ", 400)})
			row := r.row(r.post(f, f.body(standard, "hello", stream)).header)
			if row.UsageSource != "estimated" || row.Outcome != "completed" || row.OutputTokens < 500 || row.OutputTokens > 520 {
				t.Errorf("%s %s: %+v", f, stream, row)
			}
		})
	})
}

func TestAnEstimateCountsTheStoredHistory(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.sim.Enqueue(sim.Reply{Usage: &sim.Usage{Input: 500_000, Output: 100}}, sim.Reply{Drop: true})
		id := find(t, r.post(responses, responses.body(standard, "hello")).body, `"id":"(resp_[^"]+)"`)
		row := r.row(r.post(responses, responses.body(standard, "go on", `"previous_response_id":"`+id+`"`)).header)
		if row.UsageSource != "estimated" || row.InputTokens < 500_100 || row.InputTokens > 500_200 || row.CachedTokens != 500_000 {
			t.Errorf("%+v", row)
		}
	})
}

func TestTokenCountsAreFreeAndGoToStandard(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for path, body := range map[format]string{
			"/v1/responses/input_tokens":          responses.body(contributor, "hello"),
			"/v1/messages/count_tokens?beta=true": chat.body("auto", "hello"),
		} {
			got := r.expect(r.post(path, body, repoHeader, openRepo), "200 "+standard+" token_count")
			contains(t, got.body, "input_tokens")
			equal(t, "model sent", r.sim.Last().Model, standard)
			row := r.row(got.header)
			equal(t, "row", row.Cost.String()+" "+row.UsageSource+" "+row.Outcome, "0 none completed")
			r.expect(r.post(path, body, repoHeader, blockedRepo), "403 repo_blocked")
		}
	})
}

func TestNoPromptReplyOrSecretIsKept(t *testing.T) {
	const secret = "xyzzy plugh"
	bubble(t, rules, func(t *testing.T, r *rig) {
		r.sim.SetScript(func(*sim.Request) sim.Reply { return sim.Reply{Text: secret, Deltas: 1} })
		var errors string
		eachMode(func(f format, stream string) {
			r.post(f, f.body("auto", secret, stream), repoHeader, "https://me:xyzzy@"+openRepo)
			errors += r.post(f, f.body(contributor, secret, stream)).body + r.post(f, f.body(secret, secret)).body +
				r.post(f, `{"input": xyzzy}`).body + r.post(f, f.body("auto", "x"), "Authorization", "Bearer xyzzy").body
		})
		r.close()
		kept := map[string]string{"errors": errors, "log": r.log.String()}
		files, _ := filepath.Glob(filepath.Join(r.dir, "tiergate.db*"))
		for _, file := range files {
			text, err := os.ReadFile(file)
			r.must(err)
			kept[file] = string(text)
		}
		for where, text := range kept {
			for _, needle := range []string{"xyzzy", r.key, adminKey, providerKey} {
				equal(t, where+" holds "+needle, strings.Contains(text, needle), false)
			}
		}
		contains(t, kept[files[0]], openRepo)
		equal(t, "log lines for calls", strings.Count(kept["log"], "msg=call "), 24)
	})
}
