package sample

import (
	"example.com/tiergate/config"
	"example.com/tiergate/internal/policy"
)

// Rules is the part of a settings file that gives the sample's repos their
// classes, so that there are calls on both tiers, refusals and reroutes.
const Rules = `policy:
  repos:
    - {match: github.com/acme/oss-*, class: open}
    - {match: github.com/acme/vault, class: blocked}
    - {match: github.com/acme/web-*, on_violation: reroute}
`

// policyOf takes from checked settings what bears on the sample: the
// catalogue, the routes, and each rule's class and answer to a violation.
func policyOf(cfg *config.Config) *policy.Policy {
	violations := map[string]policy.Violation{"deny": policy.Deny, "reroute": policy.Reroute}
	spec := policy.Spec{OnViolation: violations[cfg.Policy.OnViolation], TrustClaims: true}
	for _, m := range cfg.Models {
		highest, _ := policy.ParseEffort(m.MaxEffort)
		spec.Models = append(spec.Models, policy.Model{
			ID: m.ID, Tier: policy.Tier(m.Tier), StandardTwin: m.StandardTwin, MaxEffort: highest, Prices: m.Prices,
		})
	}
	for _, r := range cfg.Routes {
		spec.Routes = append(spec.Routes, policy.Route{ID: r.ID, Models: r.Models})
	}
	for _, r := range cfg.Policy.Repos {
		rule := policy.Rule{OnViolation: violations[r.OnViolation]}
		rule.Match, _ = policy.ParsePattern(r.Match)
		if class, err := policy.ParseClass(r.Class); err == nil {
			rule.Class = &class
		}
		spec.Rules = append(spec.Rules, rule)
	}
	return policy.New(spec)
}
