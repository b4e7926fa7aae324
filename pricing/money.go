// Package pricing turns token counts into exact amounts of money, at the price
// that held on a given date. It uses integers throughout.
package pricing

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Money is an amount in nano-dollars. As text, JSON included, it is an exact
// decimal number of US dollars.
type Money int64

// Dollar is one US dollar.
const Dollar Money = 1_000_000_000

const fractionDigits = 9

// A comma only ever separates thousands, so that "1,5" and "0,125" are refused
// instead of being read a thousand times too large.
var amountSyntax = regexp.MustCompile(`^([1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)?(?:\.(\d*))?$`)

// ParseMoney reads an amount of dollars that is not negative, such as "0.002",
// "$1,000.50" or "1_000".
func ParseMoney(text string) (Money, error) {
	number := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(text), "$"))
	if strings.HasPrefix(number, "-") {
		return 0, errors.New("an amount cannot be negative")
	}
	parts := amountSyntax.FindStringSubmatch(number)
	if parts == nil || parts[1]+parts[2] == "" {
		return 0, errors.New("not an amount of US dollars: write it like 1000.50, with a point before the cents")
	}
	whole := strings.NewReplacer(",", "", "_", "").Replace(parts[1])
	fraction := strings.TrimRight(parts[2], "0")
	if len(fraction) > fractionDigits {
		return 0, fmt.Errorf("an amount has at most %d decimal places", fractionDigits)
	}
	nanos, err := strconv.ParseInt(whole+fraction+strings.Repeat("0", fractionDigits-len(fraction)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("an amount is at most %d dollars", math.MaxInt64/Dollar)
	}
	return Money(nanos), nil
}

// String returns the exact amount in dollars, without trailing zeros: "0.03025", "40".
func (m Money) String() string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(int64(m), 10), "-")
	if short := fractionDigits + 1 - len(digits); short > 0 {
		digits = strings.Repeat("0", short) + digits
	}
	point := len(digits) - fractionDigits
	text := digits[:point]
	if fraction := strings.TrimRight(digits[point:], "0"); fraction != "" {
		text += "." + fraction
	}
	if negative {
		return "-" + text
	}
	return text
}

// MarshalText writes the amount as String does.
func (m Money) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what MarshalText writes, negative amounts included.
func (m *Money) UnmarshalText(text []byte) error {
	number, negative := strings.CutPrefix(string(text), "-")
	amount, err := ParseMoney(number)
	if err != nil {
		return err
	}
	if negative {
		amount = -amount
	}
	*m = amount
	return nil
}
