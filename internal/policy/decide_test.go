package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/tiergate/internal/policy"
	"example.com/tiergate/pricing"
)

func rule(t *testing.T, match string, r policy.Rule) policy.Rule {
	t.Helper()
	var err error
	if r.Match, err = policy.ParsePattern(match); err != nil {
		t.Fatal(err)
	}
	return r
}

func spec(t *testing.T) policy.Spec {
	t.Helper()
	priced := pricing.History{{}}
	return policy.Spec{
		TrustClaims: true,
		Models: []policy.Model{
			{ID: "std", Upstream: "a", Tier: policy.Standard, MaxEffort: policy.Max, DefaultEffort: policy.High, Prices: priced},
			{ID: "con", Upstream: "a", Tier: policy.Contributor, StandardTwin: "std", MaxEffort: policy.XHigh, DefaultEffort: policy.High, Prices: priced},
			{ID: "lone", Upstream: "a", Tier: policy.Contributor, Prices: priced},
			{ID: "untiered", Upstream: "a", Prices: priced},
			{ID: "future", Upstream: "a", Tier: policy.Standard, Prices: pricing.History{{From: time.Unix(1, 0)}}},
		},
		Routes: []policy.Route{{ID: "auto", Models: []string{"con", "std"}}},
		Rules: []policy.Rule{
			rule(t, "h.io/oss/*", policy.Rule{Class: new(policy.Open)}),
			rule(t, "h.io/oss/keys", policy.Rule{Class: new(policy.Proprietary)}),
			rule(t, "h.io/*/vault", policy.Rule{Class: new(policy.Blocked)}),
			rule(t, "h.io/soft/*", policy.Rule{OnViolation: policy.Reroute}),
			rule(t, "h.io/soft/strict", policy.Rule{OnViolation: policy.Deny}),
			rule(t, "h.io/*/thrifty", policy.Rule{Models: []string{"con"}}),
			rule(t, "h.io/*/routed", policy.Rule{Models: []string{"auto"}}),
			rule(t, "h.io/*/calm", policy.Rule{MaxEffort: policy.Medium}),
		},
	}
}

func claims(remotes ...string) (evidence []policy.Evidence) {
	for _, remote := range remotes {
		evidence = append(evidence, policy.Claim(remote))
	}
	return evidence
}

// summary is "models or refusal, reason, repo".
func summary(d policy.Decision) string {
	var models []string
	for _, permit := range d.Permits {
		models = append(models, permit.Model().ID)
	}
	return strings.TrimSpace(fmt.Sprintf("%s%s %s %s", strings.Join(models, ","), d.Refusal, d.Reason, d.Repo))
}

func TestDecisionsDoNotDependOnTheOrderOfRules(t *testing.T) {
	always := func(string) bool { return true }
	open := claims("h.io/oss/a")
	cases := []struct {
		query policy.Query
		want  string
	}{
		{policy.Query{Model: "auto", Evidence: open}, "con,std repo_open h.io/oss/a"},
		{policy.Query{Model: "Meta/AUTO"}, "std repo_unknown"},
		{policy.Query{Model: "std", Evidence: open}, "std repo_open h.io/oss/a"},
		{policy.Query{Model: "con"}, "contributor_not_allowed repo_unknown"},
		{policy.Query{Model: "untiered"}, "contributor_not_allowed repo_unknown"},
		{policy.Query{Model: "con", Evidence: claims("h.io/oss/keys")}, "contributor_not_allowed repo_proprietary h.io/oss/keys"},
		{policy.Query{Model: "std", Evidence: claims("h.io/oss/a", "h.io/oss/vault")}, "repo_blocked repo_blocked h.io/oss/vault"},
		{policy.Query{Model: "auto", Evidence: claims("h.io/oss/a", "???")}, "std repo_unknown"},
		{policy.Query{Model: "auto", Evidence: claims("???", "h.io/x/y")}, "std repo_proprietary h.io/x/y"},
		{policy.Query{Model: "auto", Evidence: open, KeyRepo: "h.io/x/y"}, "std repo_proprietary h.io/x/y"},
		{policy.Query{Model: "auto", Evidence: open, StandardOnly: true}, "std key_standard_only h.io/oss/a"},
		{policy.Query{Model: "auto", Evidence: open, Taint: policy.GuardMatch}, "std guard_match h.io/oss/a"},
		{policy.Query{Model: "con", Evidence: claims("h.io/soft/a")}, "std repo_proprietary h.io/soft/a"},
		{policy.Query{Model: "lone", Evidence: claims("h.io/soft/a")}, "contributor_not_allowed repo_proprietary h.io/soft/a"},
		{policy.Query{Model: "con", Evidence: claims("h.io/soft/strict")}, "contributor_not_allowed repo_proprietary h.io/soft/strict"},
		{policy.Query{Model: "con", Evidence: claims("h.io/soft/a", "h.io/x/y")}, "contributor_not_allowed repo_proprietary h.io/soft/a"},
		{policy.Query{Model: "con", Evidence: claims("h.io/soft/thrifty")}, "model_not_allowed model_not_allowed h.io/soft/thrifty"},
		{policy.Query{Model: "auto", Evidence: claims("h.io/oss/thrifty")}, "con repo_open h.io/oss/thrifty"},
		{policy.Query{Model: "std", Evidence: claims("h.io/oss/routed")}, "std repo_open h.io/oss/routed"},
		{policy.Query{Model: "lone", Evidence: claims("h.io/oss/routed")}, "model_not_allowed model_not_allowed h.io/oss/routed"},
		{policy.Query{Model: "con", CountOnly: true}, "std repo_unknown"},
		{policy.Query{Model: "con", Evidence: open, CountOnly: true}, "std token_count h.io/oss/a"},
		{policy.Query{Model: "lone", Evidence: open, CountOnly: true}, "contributor_not_allowed token_count h.io/oss/a"},
		{policy.Query{Model: "auto", Quarantined: always}, "upstream_quarantined upstream_quarantined"},
		{policy.Query{Model: "std", Evidence: open, Quarantined: always}, "std repo_open h.io/oss/a"},
		{policy.Query{Model: "con-free"}, "model_not_found model_not_found"},
		{policy.Query{Model: "x/meta/std"}, "model_not_found model_not_found"},
		{policy.Query{Model: "future"}, "model_not_found model_not_found"},
	}
	forward, backward := spec(t), spec(t)
	slices.Reverse(backward.Rules)
	for _, p := range []*policy.Policy{policy.New(forward), policy.New(backward)} {
		for _, tc := range cases {
			if got := summary(p.Decide(tc.query)); got != tc.want {
				t.Errorf("%+v:\n got %s\nwant %s", tc.query, got, tc.want)
			}
		}
	}
}

func TestAClaimAloneOpensNothingWhereEvidenceMustBeVerified(t *testing.T) {
	s := spec(t)
	s.TrustClaims = false
	p := policy.New(s)
	for want, query := range map[string]policy.Query{
		"std repo_unverified h.io/oss/a": {Model: "auto", Evidence: claims("h.io/oss/a")},
		"con,std repo_open h.io/oss/a":   {Model: "auto", KeyRepo: "h.io/oss/a"},
		"std repo_proprietary h.io/x/y":  {Model: "auto", KeyRepo: "h.io/oss/a", Evidence: claims("h.io/x/y")},
	} {
		if got := summary(p.Decide(query)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEffort(t *testing.T) {
	p := policy.New(spec(t))
	for _, tc := range []struct {
		model, repo             string
		key, asked, floor, want policy.Effort
	}{
		{"std", "a", 0, policy.Ultra, policy.Minimal, policy.Max},
		{"con", "a", 0, policy.Ultra, policy.Minimal, policy.XHigh},
		{"con", "a", 0, policy.Max, policy.Minimal, policy.XHigh},
		{"std", "a", 0, policy.None, policy.Minimal, policy.Minimal},
		{"std", "a", 0, policy.Minimal, policy.Low, policy.Low},
		{"std", "a", 0, 0, policy.Minimal, policy.High},
		{"std", "calm", 0, 0, policy.Minimal, policy.Medium},
		{"std", "calm", policy.XHigh, policy.Max, policy.Minimal, policy.Medium},
		{"std", "calm", policy.Low, policy.Max, policy.Minimal, policy.Low},
	} {
		d := p.Decide(policy.Query{Model: tc.model, Evidence: claims("h.io/oss/" + tc.repo), MaxEffort: tc.key})
		if got := d.Permits[0].Effort(tc.asked, tc.floor); got != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func TestOnlyADecisionPermitsAPrompt(t *testing.T) {
	p := policy.New(spec(t))
	if lookup, ok := p.Lookup("con"); !ok || lookup.AllowsPrompt() || (policy.Permit{}).AllowsPrompt() {
		t.Error("a permit that no decision made allows a prompt")
	}
}

func TestEveryReasonIsExplainedWithoutFigures(t *testing.T) {
	for _, reason := range policy.Reasons() {
		if text := reason.Explain(); text == string(reason) || strings.ContainsAny(text, "0123456789") {
			t.Errorf("%s is explained as %q", reason, text)
		}
	}
}
