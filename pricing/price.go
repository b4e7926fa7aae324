package pricing

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// Usage is what one call consumed.
type Usage struct {
	Input     int64 // tokens, Cached included
	Cached    int64 // the part of Input that came from the prompt cache
	Output    int64 // tokens, Reasoning included
	Reasoning int64 // the part of Output that was reasoning
	Searches  int64 // web search queries
}

// Rates are amounts per million tokens.
type Rates struct {
	Input, CachedInput, Output Money
}

// A Price is a model's tariff from one moment on.
type Price struct {
	From time.Time
	Rates
	// A call with more input tokens than LongAbove, cached ones included, is
	// priced whole at Long. Zero means that there is no such step.
	LongAbove int64
	Long      Rates
	// Searches is the amount per thousand web search queries.
	Searches Money
}

// RatesFor returns the rates of a call with the given number of input tokens.
func (p Price) RatesFor(input int64) Rates {
	if p.LongAbove > 0 && input > p.LongAbove {
		return p.Long
	}
	return p.Rates
}

// Cost prices a call. The sum is rounded once, half up, to a nano-dollar.
// Negative counts are taken as zero, and a cost too large for Money is the
// largest Money.
func (p Price) Cost(u Usage) Money {
	rates := p.RatesFor(u.Input)
	input := max(u.Input, 0)
	cached := min(max(u.Cached, 0), input)

	const million = 1_000_000
	hi, lo := uint64(0), uint64(million/2)
	add := func(count int64, rate Money) {
		h, l := bits.Mul64(uint64(max(count, 0)), uint64(max(rate, 0)))
		var carry uint64
		lo, carry = bits.Add64(lo, l, 0)
		hi += h + carry
	}
	add(input-cached, rates.Input)
	add(cached, rates.CachedInput)
	add(u.Output, rates.Output)
	add(min(max(u.Searches, 0), math.MaxInt64/1000)*1000, p.Searches)
	if hi >= million/2 {
		return math.MaxInt64
	}
	cost, _ := bits.Div64(hi, lo, million)
	return Money(cost)
}

// A History is a model's prices, oldest first.
type History []Price

// At returns the price in force at t. It reports false before the first one.
func (h History) At(t time.Time) (Price, bool) {
	for _, price := range slices.Backward(h) {
		if !price.From.After(t) {
			return price, true
		}
	}
	return Price{}, false
}
