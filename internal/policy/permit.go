package policy

import "example.com/tiergate/pricing"

// A Permit allows one call to reach one model. Only a Policy can make one; the
// zero Permit allows nothing.
type Permit struct {
	model    *Model
	price    pricing.Price
	ceiling  Effort
	trains   bool
	bodiless bool
}

// Lookup permits fetching or deleting a response that the named model stored.
// Such a permit cannot carry a prompt.
func (p *Policy) Lookup(name string) (Permit, bool) {
	model, ok := p.Model(name)
	return Permit{model: model, bodiless: true}, ok
}

// Model returns the permitted model, which the caller must not change. It is nil for the zero Permit.
func (p Permit) Model() *Model { return p.model }

// AllowsPrompt reports whether a request body may be sent under this permit.
func (p Permit) AllowsPrompt() bool { return p.model != nil && !p.bodiless }

// Price returns the model's price when the call started.
func (p Permit) Price() pricing.Price { return p.price }

// Tier is Contributor if the provider may train on the call: the model is a
// Contributor one, or its upstream is quarantined.
func (p Permit) Tier() Tier {
	if p.trains {
		return Contributor
	}
	return p.model.Tier
}

// Effort maps the level asked for, zero if none, to the one that the model will
// use. floor is the lowest level that the wire format takes.
func (p Permit) Effort(asked, floor Effort) Effort {
	if asked == 0 {
		asked = p.model.DefaultEffort
	}
	return max(asked.Capped(p.model.MaxEffort).Capped(p.ceiling).Capped(Max), floor)
}
