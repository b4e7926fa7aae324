package gateway_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/tiergate/internal/api"
	"example.com/tiergate/internal/sim"
)

const (
	onContributor = "200 " + contributor + " repo_open"
	onStandard    = "200 " + standard + " "
)

func TestReposDecideTheTier(t *testing.T) {
	bubble(t, rules+"    - {match: github.com/acme/web, on_violation: reroute}\n", func(t *testing.T, r *rig) {
		for _, tc := range []struct{ model, repo, want string }{
			{"auto", "git@GitHub.com:Acme/oss-tools.git", onContributor},
			{"META/Muse-Spark-1.3-Contributor", openRepo, onContributor},
			{"auto-1.2", openRepo, "200 muse-spark-1.2-contributor repo_open"},
			{"auto-cheap", privateRepo, onStandard + "repo_proprietary"},
			{standard, openRepo, onStandard + "repo_open"},
			{"auto", openRepo + "," + privateRepo, onStandard + "repo_proprietary"},
			{"auto", openRepo + ", ../elsewhere", onStandard + "repo_unknown"},
			{contributor, "github.com/acme/web", onStandard + "repo_proprietary"},
			{contributor, privateRepo, "403 contributor_not_allowed"},
			{contributor, "", "403 contributor_not_allowed"},
			{standard, blockedRepo, "403 repo_blocked"},
			{contributor + "-free", openRepo, "404 model_not_found"},
			{"x/meta/" + standard, openRepo, "404 model_not_found"},
		} {
			for _, f := range formats {
				before := r.sent()
				got := r.expect(r.post(f, f.body(tc.model, "hello"), repoHeader, tc.repo), tc.want)
				row := r.row(got.header)
				equal(t, "booked status", row.Status, got.status)
				if got.status != http.StatusOK {
					equal(t, "requests sent for a refusal", r.sent()-before, 0)
					equal(t, "Messages error shape", strings.HasPrefix(got.body, `{"type":"error"`), f == messages)
					continue
				}
				equal(t, "model received", r.sim.Last().Model, row.Model)
				explained := manage[api.Explanation](r, http.MethodPost, "/explain", &api.ExplainRequest{Repos: strings.Split(tc.repo, ","), Model: tc.model})
				equal(t, "explain", "200 "+explained.Model+" "+explained.Reason, tc.want)
			}
		}
	})
}

func TestKeysNarrowWhatARepoAllows(t *testing.T) {
	bubble(t, rules+"  evidence: verified\n", func(t *testing.T, r *rig) {
		bound := r.newKey(api.KeyRequest{User: "ci-bot", Repo: openRepo})
		private := r.newKey(api.KeyRequest{User: "ci-bot", Repo: privateRepo})
		careful := r.newKey(api.KeyRequest{User: "ci-bot", Repo: openRepo, StandardOnly: new(true)})
		r.expect(r.ask("auto", repoHeader, openRepo), onStandard+"repo_unverified")
		r.expect(r.ask("auto", "X-Api-Key", bound), onContributor)
		r.expect(r.ask("auto", "X-Api-Key", careful), onStandard+"key_standard_only")
		r.expect(r.ask("auto", "X-Api-Key", bound, repoHeader, privateRepo), onStandard+"repo_proprietary")
		got := r.expect(r.ask("auto", "X-Api-Key", private, repoHeader, openRepo), onStandard+"repo_proprietary")
		equal(t, "booked repo", r.row(got.header).Repo, privateRepo)
		r.expect(r.ask("auto", "X-Api-Key", "tg_nothing"), "401 invalid_api_key")
	})
}

func TestAgentsOwnMetadataOutranksAnOpenHeader(t *testing.T) {
	const turn = `{"workspaces":{"/src":{"associated_remote_urls":{"origin":"git@github.com:acme/billing.git"}}}}`
	quoted, _ := json.Marshal(turn)
	bubble(t, rules, func(t *testing.T, r *rig) {
		const want = onStandard + "repo_proprietary"
		r.expect(r.post(responses, responses.body("auto", "hello"), repoHeader, openRepo, "X-Codex-Turn-Metadata", turn), want)
		r.expect(r.post(responses, responses.body("auto", "hello", `"client_metadata":{"x-codex-turn-metadata":`+string(quoted)+`}`), repoHeader, openRepo), want)
		r.expect(r.post(messages, messages.body("auto", "hello",
			`"safeguards":[{"classifier_context":{"git_state":{"visibility":{"remotes":[{"host":"github.com","remote":"acme/billing"}]}}}}]`), repoHeader, openRepo), want)
		for _, record := range r.sim.Received() {
			equal(t, "the remote went upstream", strings.Contains(string(record.Body), "billing"), false)
		}
	})
}

func TestAnUpstreamThatTrainsCountsAsContributor(t *testing.T) {
	bubble(t, rules+`upstreams: [{id: meta, base_url: "http://127.0.0.1:1/v1", trains: true}]`, func(t *testing.T, r *rig) {
		for _, model := range []string{"auto", standard} {
			r.expect(r.ask(model, repoHeader, privateRepo), "403 contributor_not_allowed")
		}
		r.expect(r.post("/v1/messages/count_tokens", chat.body(standard, "hello")), "403 contributor_not_allowed")
		equal(t, "requests sent", r.sent(), 0)
		r.sim.Enqueue(sim.Reply{Usage: &sim.Usage{Input: 1000, Output: 1000}})
		row := r.row(r.ask(standard, repoHeader, openRepo).header)
		equal(t, "tier and cost", row.Tier+" "+row.Cost.String(), "contributor 0.0055")
	})
}

func TestSignsOfTrainingQuarantineTheUpstream(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		check := func(f format, stream string, script sim.Reply, wantModel string) {
			r.sim.Enqueue(script)
			row := r.row(r.post(f, f.body(standard, "hello", stream), repoHeader, privateRepo).header)
			equal(t, "booked as", row.Model+" "+row.Tier, wantModel+" contributor")
			equal(t, "cost", int64(row.Cost), r.sim.Last().Cost)
			r.restart()
			before := r.sent()
			r.expect(r.ask("auto", repoHeader, privateRepo), "403 upstream_quarantined")
			equal(t, "requests sent in quarantine", r.sent(), before)
			r.expect(r.ask("auto", repoHeader, openRepo), onContributor)
			manage[api.Release, struct{}](r, http.MethodPost, "/upstreams/meta/release", nil)
			r.expect(r.ask("auto", repoHeader, privateRepo), onStandard+"repo_proprietary")
		}
		eachMode(func(f format, stream string) { check(f, stream, sim.Reply{Model: contributor}, contributor) })
		check(responses, `"stream":true`, sim.Reply{Subscription: true}, standard)
		contains(t, r.log.String(), `level=ERROR msg="the provider may be training`)
		equal(t, "repos exposed", strings.Join(get[api.Exposure](r, "/audit/exposure").NotOpen, ","), privateRepo)
	})
}

func TestALateSignOfASubscriptionKeyIsStillSeen(t *testing.T) {
	const end = "event: response.completed\ndata: {\"response\":{},\"type\":\"response.completed\"}\n\n"
	for pause, wantTier := range map[time.Duration]string{time.Second: "contributor", 3 * time.Second: "standard"} {
		bubble(t, rules, func(t *testing.T, r *rig) {
			r.provider = sim.Transport(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, end)
				w.(http.Flusher).Flush()
				time.Sleep(pause)
				_, _ = io.WriteString(w, "data: {\"type\":\"response.subscription_usage\"}\n\n")
			}))
			response, err := r.start(t.Context(), http.MethodPost, string(responses), responses.body(standard, "hello", `"stream":true`))
			r.must(err)
			_, err = io.ReadFull(response.Body, make([]byte, len(end)))
			r.must(err)
			response.Body.Close() // as Codex does
			time.Sleep(5 * time.Second)
			equal(t, "tier", r.row(response.Header).Tier, wantTier)
			contains(t, get[api.Upstreams](r, "/upstreams").Upstreams[0].Reason, response.Header.Get("X-Tiergate-Call"))
			r.expect(r.ask(standard), "403 upstream_quarantined")
		})
	}
}

func TestEffortIsMappedForEveryModelAndFormat(t *testing.T) {
	fields := map[format]string{responses: `"reasoning":{"effort":"%"}`, chat: `"reasoning_effort":"%"`, messages: `"output_config":{"effort":"%"}`}
	bubble(t, rules, func(t *testing.T, r *rig) {
		for _, model := range sim.Catalogue() {
			for _, f := range formats {
				lowest := map[bool]string{false: "minimal", true: "low"}[f == messages]
				for asked, want := range map[string]string{
					"none": lowest, "minimal": lowest, "low": "low", "medium": "medium", "High": "high", "xhigh": "xhigh",
					"max": model.MaxEffort, "ultra": model.MaxEffort,
				} {
					got := r.post(f, f.body(model.ID, "hello", strings.Replace(fields[f], "%", asked, 1)), repoHeader, openRepo)
					r.expect(got, "200 "+model.ID+" repo_open")
					equal(t, asked+" on "+model.ID, r.sim.Last().Effort+" "+got.header.Get("X-Tiergate-Effort"), want+" "+want)
				}
			}
		}
		for _, f := range formats {
			for _, field := range fields {
				body := f.body(standard, "hello", strings.Replace(field, "%", "medium", 1))
				r.post(f, body)
				equal(t, field+" on "+string(f), r.sim.Last().Effort, "medium")
				r.post(f, body, "X-Tiergate-Effort", "ultra")
				equal(t, "the header over "+field, r.sim.Last().Effort, "max")
			}
		}
		r.expect(r.ask("auto", "X-Tiergate-Effort", "max", repoHeader, openRepo), onContributor)
		r.expect(r.ask("auto", "X-Tiergate-Effort", "extreme"), "400 invalid_request")
	})
}

func TestCeilingsLowerTheDefaultEffortToo(t *testing.T) {
	bubble(t, rules+"    - {match: github.com/acme/billing, max_effort: xhigh}\n", func(t *testing.T, r *rig) {
		got := r.ask(standard, repoHeader, privateRepo)
		equal(t, "a default under the ceiling", r.sim.Last().Effort+"/"+got.header.Get("X-Tiergate-Effort"), "/high")
		r.ask("muse-wonder-1.0", repoHeader, privateRepo)
		equal(t, "a default over the rule's ceiling", r.sim.Last().Effort, "xhigh")
		r.ask(standard, "X-Api-Key", r.newKey(api.KeyRequest{User: "user-b", MaxEffort: "low"}))
		equal(t, "a default over the key's ceiling", r.sim.Last().Effort, "low")
	})
}

func TestABadFileNeverReplacesAGoodConfig(t *testing.T) {
	bubble(t, rules, func(t *testing.T, r *rig) {
		for yaml, want := range map[string]string{
			"policy:\n  repos:\n    - {match: github.com/acme/billing, klass: open}\n": "tiergate.yaml:4",
			"listen: 127.0.0.1:9\n": "listen can change only with a restart",
		} {
			r.writeConfig(yaml)
			if err := r.gateway.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("reload: %v, want %q", err, want)
			}
			contains(t, get[api.Config](r, "/config").ReloadError, want)
			r.expect(r.ask("auto", repoHeader, openRepo), onContributor)
		}
		r.reload("")
		equal(t, "the error after a good reload", get[api.Config](r, "/config").ReloadError, "")
		r.expect(r.ask("auto", repoHeader, openRepo), onStandard+"repo_proprietary")
	})
}
