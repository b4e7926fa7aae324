package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/tiergate/pricing"
)

// searchPrice is Meta's price for a thousand web searches, which a model's first price starts from.
const searchPrice = 5 * pricing.Dollar / 2

// prices is a list that is added to a model's history. A price takes the place
// of a built-in one from the same moment.
func prices(history *pricing.History, zone *time.Location) value {
	return value{
		read: func(r *reader, n *yaml.Node, at path) {
			added := readPrices(r, n, at, zone)
			if len(added) == 0 && len(*history) == 0 {
				r.fail(at, "the list is empty; a model cannot run unpriced")
			}
			for _, p := range added {
				addPrice(r, history, p)
			}
		},
		show: func() *yaml.Node {
			return showList(*history, func(p *pricing.Price) value { return section(priceSettings(p, zone)) })
		},
		inner: func() []setting { return priceSettings(new(pricing.Price), zone) },
	}
}

type givenPrice struct {
	pricing.Price
	at path
}

// readPrices returns the prices oldest first.
func readPrices(r *reader, n *yaml.Node, at path, zone *time.Location) []givenPrice {
	var all []givenPrice
	for i, member := range r.items(n, at) {
		p := givenPrice{at: at.index(i)}
		r.places[p.at] = place{r.file, member.Line}
		r.readSection(member, p.at, priceSettings(&p.Price, zone))
		checkRates(r, p.at, p.Rates)
		if !r.failed[p.at.key("from")] {
			all = append(all, p)
		} else {
			r.failed[at] = true // not empty
		}
	}
	slices.SortStableFunc(all, func(a, b givenPrice) int { return a.From.Compare(b.From) })
	for i := 1; i < len(all); i++ {
		if all[i].From.Equal(all[i-1].From) {
			r.fail(all[i].at, "the price at %s starts at the same moment; give each its own from", r.place(all[i-1].at))
		}
	}
	return all
}

func addPrice(r *reader, history *pricing.History, p givenPrice) {
	before, priced := history.At(p.From)
	if !r.given(p.at.key("searches")) {
		p.Searches = searchPrice
		if priced {
			p.Searches = before.Searches
		}
	}
	// Keeping the old step and dropping it would both be a guess at a bill.
	if before.LongAbove > 0 && !r.given(p.at.key("long")) {
		r.fail(p.at, `the price before this one has other rates above %d input tokens; give the new ones under long, or write "long: none"`, before.LongAbove)
	}
	i, same := slices.BinarySearchFunc(*history, p.From, func(p pricing.Price, t time.Time) int { return p.From.Compare(t) })
	if same {
		(*history)[i] = p.Price
	} else {
		*history = slices.Insert(*history, i, p.Price)
	}
}

func priceSettings(p *pricing.Price, zone *time.Location) []setting {
	from := scalar(&p.From, func(text string) (time.Time, error) { return parseMoment(text, zone) }, formatMoment)
	return slices.Concat([]setting{{"from", from}}, rateSettings(&p.Rates), []setting{
		{"searches", rate(&p.Searches, pricing.Dollar/100, "thousand searches")},
		{"long", longStep(p)},
	})
}

func rateSettings(rates *pricing.Rates) []setting {
	const unit = "million tokens"
	return []setting{
		{"input", rate(&rates.Input, pricing.Dollar/1000, unit)},
		{"cached_input", rate(&rates.CachedInput, pricing.Dollar/100_000, unit)},
		{"output", rate(&rates.Output, pricing.Dollar/1000, unit)},
	}
}

func longStep(p *pricing.Price) value {
	step := section(append([]setting{{"above", count(&p.LongAbove, 1)}}, rateSettings(&p.Long)...))
	return value{
		read: func(r *reader, n *yaml.Node, at path) {
			if !strings.EqualFold(n.Value, "none") {
				step.read(r, n, at)
				checkRates(r, at, p.Long, "above")
			}
		},
		show: func() *yaml.Node {
			if p.LongAbove == 0 {
				return scalarNode("none")
			}
			return step.show()
		},
		inner: step.inner,
	}
}

func checkRates(r *reader, at path, rates pricing.Rates, alsoRequired ...string) {
	r.require(at, "a price", append(alsoRequired, "input", "cached_input", "output")...)
	if rates.CachedInput > rates.Input && !r.failed[at] && !r.failed[at.key("input")] {
		r.fail(at.key("cached_input"), "$%s is more than the $%s of input that is not cached; both are per million tokens", rates.CachedInput, rates.Input)
	}
}

// rate is a price. Its bounds are wide of any real one, and catch one given in the wrong unit.
func rate(field *pricing.Money, least pricing.Money, unit string) value {
	const most = 10_000 * pricing.Dollar
	return scalar(field, func(text string) (pricing.Money, error) {
		amount, err := parseMoney(text)
		switch {
		case err != nil:
			return 0, fmt.Errorf("%w; prices are in dollars per %s", err, unit)
		case amount > most || amount > 0 && amount < least:
			return 0, fmt.Errorf("$%s looks like the wrong unit; prices are in dollars per %s, 0 or from %s to %s", amount, unit, least, most)
		}
		return amount, nil
	}, pricing.Money.String)
}

// parseMoment reads a date or a time. Without an offset it is local to zone.
func parseMoment(text string, zone *time.Location) (time.Time, error) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{"2006-1-2", "2006/1/2", time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		t, err := time.ParseInLocation(layout, text, zone)
		if err != nil || t.Year() < 1980 || t.Year() > 2200 {
			continue
		}
		// Where the clocks skip midnight, the day starts when they have moved.
		if written, _ := time.Parse(layout, text); written.Day() != t.Day() {
			_, t = t.ZoneBounds()
		}
		return t, nil
	}
	return time.Time{}, errors.New("expected a date with the year first, such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z")
}

func formatMoment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}
