package config

import (
	"slices"

	"example.com/tiergate/internal/policy"
)

// A checkedRule is a Rule in the terms in which rules are compared.
type checkedRule struct {
	Rule
	at     path
	reach  reach
	class  policy.Class
	effort policy.Effort
	models []string // routes written out
}

func (r *reader) checkRules(c *Config) {
	var sound []*checkedRule
	for i := range c.Policy.Repos {
		if rule, ok := r.checkRule(c, i); ok {
			sound = append(sound, &rule)
		}
	}
	// Only a rule whose fixed start is a start of this one's can cover it, which
	// spares a long policy from having every pair compared.
	byPrefix := map[string][]*checkedRule{}
	for _, rule := range sound {
		byPrefix[rule.reach.prefix] = append(byPrefix[rule.reach.prefix], rule)
	}
	for _, rule := range sound {
		var others []*checkedRule
		for end := range len(rule.Match) + 1 {
			others = append(others, byPrefix[rule.Match[:end]]...)
		}
		r.checkShadowed(rule, others)
	}
}

// checkRule reports false for a rule with a mistake, which is compared with no other.
func (r *reader) checkRule(c *Config, i int) (checkedRule, bool) {
	rule := checkedRule{Rule: c.Policy.Repos[i], at: path("policy.repos").index(i)}
	r.require(rule.at, "a rule", "match")
	keys := keysOf(rule.settings())
	if effects := keys[1:]; !slices.ContainsFunc(effects, func(key string) bool { return r.given(rule.at.key(key)) }) {
		r.fail(rule.at, "this rule sets nothing; give it %s", join(effects, "or"))
	}
	ok := !r.failed[rule.at] && !slices.ContainsFunc(keys, func(key string) bool { return r.failed[rule.at.key(key)] })
	for j, id := range rule.Models {
		if model, isModel := c.model(id); isModel {
			rule.Models[j], rule.models = model.ID, append(rule.models, model.ID)
		} else if route, isRoute := c.route(id); isRoute {
			rule.Models[j], rule.models = route.ID, append(rule.models, route.Models...)
		} else {
			known := append(idsOf(c.modelTable()), idsOf(c.routeTable())...)
			r.fail(rule.at.key("models").index(j), "%s is not a model or a route; %s", quote(id), suggest(id, known))
			ok = false
		}
	}
	// Both are checked words or empty, and empty gives the zero value.
	rule.class, _ = policy.ParseClass(rule.Class)
	rule.effort, _ = policy.ParseEffort(rule.MaxEffort)
	rule.reach = newReach(rule.Match)
	return rule, ok
}

// checkShadowed finds a rule that stricter ones overrule wherever it matches. Its
// author most likely takes it for an exception, which it cannot be. A rule that
// merely repeats another, or the default, says what is true and may stay.
func (r *reader) checkShadowed(rule *checkedRule, others []*checkedRule) {
	var overruledBy *checkedRule
	effort, violation, models := rule.MaxEffort != "", rule.OnViolation != "", rule.Models != nil // still in effect
	for _, other := range others {
		if other == rule || !other.reach.covers(rule.reach) {
			continue
		}
		if other.Class != "" && other.class > rule.class && (rule.Class != "" || other.class == policy.Blocked) {
			r.fail(rule.at, "this rule can never take effect: the one at %s makes all its repositories %s, and the strictest rule wins whatever the order; narrow that one, or remove this one",
				r.place(other.at), other.Class)
			return
		}
		if effort && other.effort != 0 && other.effort < rule.effort {
			effort, overruledBy = false, other
		}
		if violation && rule.OnViolation == "reroute" && other.OnViolation == "deny" {
			violation, overruledBy = false, other
		}
		if models && other.Models != nil && subset(other.models, rule.models) && !subset(rule.models, other.models) {
			models, overruledBy = false, other
		}
	}
	if overruledBy != nil && rule.Class == "" && !effort && !violation && !models {
		r.fail(rule.at, "this rule can never take effect: the one at %s is stricter for all its repositories, and the strictest rule wins whatever the order; narrow that one, or remove this one",
			r.place(overruledBy.at))
	}
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(id string) bool { return !slices.Contains(all, id) })
}
