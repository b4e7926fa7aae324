package pricing_test

import (
	"math"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/tiergate/pricing"
)

const cent = pricing.Dollar / 100

func TestParseMoney(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "40": "40", "0.002": "0.002", ".5": "0.5", "5.": "5", "$1,000.50": "1000.5", "1_000": "1000",
		"$ 12.30": "12.3", "0.000000001": "0.000000001", "1.2500000000000": "1.25", "1,234,567": "1234567",
	} {
		if got, err := pricing.ParseMoney(" " + text + " "); err != nil || got.String() != want {
			t.Errorf("ParseMoney(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "$", ".", "1,5", "0,125", "1.000,50", "-1", "1e3", "ten", "0.0000000001", "99999999999", "1 000"} {
		if got, err := pricing.ParseMoney(text); err == nil {
			t.Errorf("ParseMoney(%q) = %v; want an error", text, got)
		}
	}
}

func TestMoneySurvivesText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := pricing.Money(rapid.Int64Min(-math.MaxInt64).Draw(t, "amount"))
		text, _ := want.MarshalText()
		var got pricing.Money
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Fatalf("%d became %s and then %d, %v", want, text, got, err)
		}
	})
}

func TestCost(t *testing.T) {
	standard := pricing.Price{Rates: pricing.Rates{Input: 125 * cent, CachedInput: 15 * cent, Output: 425 * cent}, Searches: 250 * cent}
	stepped := pricing.Price{
		Rates:     pricing.Rates{Input: 10 * cent, CachedInput: 4 * cent / 10, Output: 50 * cent},
		LongAbove: 200_000, Long: pricing.Rates{Input: 30 * cent, CachedInput: 12 * cent / 10, Output: 150 * cent},
	}
	for _, tc := range []struct {
		name  string
		price pricing.Price
		usage pricing.Usage
		want  string
	}{
		{"cached input is charged once", standard, pricing.Usage{Input: 100_000, Cached: 90_000, Output: 1000}, "0.03025"},
		{"reasoning is part of the output", standard, pricing.Usage{Output: 1000, Reasoning: 800}, "0.00425"},
		{"searches", standard, pricing.Usage{Searches: 2}, "0.005"},
		{"at the step", stepped, pricing.Usage{Input: 200_000, Output: 1000}, "0.0205"},
		{"past the step, cached input included", stepped, pricing.Usage{Input: 200_001, Cached: 200_000, Output: 1000}, "0.0039003"},
		{"impossible counts", standard, pricing.Usage{Input: 10, Cached: 20, Output: -5}, "0.0000015"},
		{"too large", standard, pricing.Usage{Input: math.MaxInt64, Output: math.MaxInt64}, "9223372036.854775807"},
	} {
		if got := tc.price.Cost(tc.usage).String(); got != tc.want {
			t.Errorf("%s: cost %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestCostIsRoundedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, count := rapid.Int64Range(0, 1000*int64(pricing.Dollar)), rapid.Int64Range(0, 1<<31)
		in, out, inRate, outRate := count.Draw(t, "in"), count.Draw(t, "out"), rate.Draw(t, "inRate"), rate.Draw(t, "outRate")
		want := new(big.Int).Mul(big.NewInt(in), big.NewInt(inRate))
		want.Add(want, new(big.Int).Mul(big.NewInt(out), big.NewInt(outRate)))
		want.Add(want, big.NewInt(500_000)).Div(want, big.NewInt(1_000_000))
		price := pricing.Price{Rates: pricing.Rates{Input: pricing.Money(inRate), Output: pricing.Money(outRate)}}
		if got := price.Cost(pricing.Usage{Input: in, Output: out}); int64(got) != want.Int64() {
			t.Fatalf("cost %d, want %d", got, want)
		}
	})
}

func TestHistoryChangesAtTheStatedMoment(t *testing.T) {
	first := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	second := first.AddDate(1, 0, 0)
	history := pricing.History{{From: first, Searches: 1}, {From: second, Searches: 2}}
	for at, want := range map[time.Time]pricing.Money{first.Add(-1): 0, first: 1, second.Add(-1): 1, second: 2} {
		if got, ok := history.At(at); got.Searches != want || ok != (want != 0) {
			t.Errorf("At(%v) = price %d, %v; want price %d", at, got.Searches, ok, want)
		}
	}
}
