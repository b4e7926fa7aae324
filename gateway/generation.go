package gateway

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/tiergate/config"
	"example.com/tiergate/internal/guard"
	"example.com/tiergate/internal/ledger"
	"example.com/tiergate/internal/policy"
	"example.com/tiergate/internal/upstream"
)

// A generation is one config in the form that calls use. It never changes; a reload swaps in another.
type generation struct {
	cfg       *config.Config
	policy    *policy.Policy
	upstreams *upstream.Set
	ledger    ledger.Settings
	loadedAt  time.Time
	// reloadError is why the file on disk is not this config, if a reload has failed since.
	reloadError string
}

// compile builds a generation and changes nothing, so a config that fails here leaves no trace.
func (g *Gateway) compile(cfg *config.Config) (*generation, error) {
	if cfg == nil || cfg.Timezone == nil || len(cfg.Upstreams) == 0 {
		return nil, errors.New("the config is incomplete: get one from config.Load or config.Parse")
	}
	rules, err := compilePolicy(cfg)
	if err != nil {
		return nil, err
	}
	upstreams, err := upstream.NewSet(cfg.Upstreams, g.transport)
	if err != nil {
		return nil, err
	}
	gen := &generation{cfg: cfg, policy: rules, upstreams: upstreams, loadedAt: time.Now()}
	gen.ledger = ledger.Settings{Zone: cfg.Timezone, Retention: cfg.Retention}
	for _, b := range cfg.Budgets {
		budget := ledger.Budget{
			ID: b.ID, Limit: b.USD, Period: ledger.Period(b.Period), Per: ledger.Per(b.Per),
			User: b.User, Team: b.Team, KeyID: b.Key, WarnOnly: b.WarnOnly,
		}
		if b.Repo != "" {
			if budget.Repo, err = policy.ParsePattern(b.Repo); err != nil {
				return nil, fmt.Errorf("budget %s: repo: %w", b.ID, err)
			}
		}
		gen.ledger.Budgets = append(gen.ledger.Budgets, budget)
	}
	return gen, nil
}

func compilePolicy(cfg *config.Config) (*policy.Policy, error) {
	spec := policy.Spec{OnViolation: violation(cfg.Policy.OnViolation), TrustClaims: cfg.Policy.Evidence == "claimed"}
	for _, m := range cfg.Models {
		model, err := compileModel(m, cfg.Upstreams)
		if err != nil {
			return nil, fmt.Errorf("model %s: %w", m.ID, err)
		}
		spec.Models = append(spec.Models, model)
	}
	for _, route := range cfg.Routes {
		spec.Routes = append(spec.Routes, policy.Route(route))
	}
	for i, r := range cfg.Policy.Repos {
		rule, err := compileRule(r)
		if err != nil {
			return nil, fmt.Errorf("rule %d of policy.repos: %w", i+1, err)
		}
		spec.Rules = append(spec.Rules, rule)
	}
	return policy.New(spec), nil
}

func compileModel(m config.Model, upstreams []config.Upstream) (policy.Model, error) {
	model := policy.Model{
		ID: m.ID, Upstream: m.Upstream, Tier: policy.Contributor, StandardTwin: m.StandardTwin,
		Context: m.Context, MaxOutput: m.MaxOutput, Prices: m.Prices,
	}
	at := slices.IndexFunc(upstreams, func(u config.Upstream) bool { return u.ID == m.Upstream })
	if at < 0 {
		return model, fmt.Errorf("there is no upstream %q", m.Upstream)
	}
	if policy.Tier(m.Tier) == policy.Standard && !upstreams[at].Trains {
		model.Tier = policy.Standard
	}
	var maxErr, defaultErr error
	model.MaxEffort, maxErr = policy.ParseEffort(m.MaxEffort)
	model.DefaultEffort, defaultErr = policy.ParseEffort(m.DefaultEffort)
	return model, errors.Join(maxErr, defaultErr)
}

func compileRule(r config.Rule) (rule policy.Rule, err error) {
	rule = policy.Rule{OnViolation: violation(r.OnViolation), Models: r.Models}
	if rule.Match, err = policy.ParsePattern(r.Match); err != nil {
		return rule, err
	}
	if r.Class != "" {
		rule.Class = new(policy.Class)
		if *rule.Class, err = policy.ParseClass(r.Class); err != nil {
			return rule, err
		}
	}
	rule.MaxEffort, err = policy.ParseEffort(r.MaxEffort)
	return rule, err
}

func violation(word string) policy.Violation {
	switch word {
	case "":
		return 0
	case "reroute":
		return policy.Reroute
	}
	return policy.Deny
}

func (gen *generation) guardSettings() guard.Settings {
	return guard.Settings{
		Markers:         gen.cfg.Guard.Markers,
		SkipCredentials: !gen.cfg.Guard.Credentials,
		Public:          func(repo string) bool { return gen.policy.Classify(repo).Class == policy.Open },
	}
}
