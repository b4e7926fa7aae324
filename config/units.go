package config

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/tiergate/pricing"
)

// A comma only ever separates thousands, so that "1,5" is refused, not misread.
var (
	quantitySyntax = regexp.MustCompile(`^((?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d+)?(?:e[+-]?\d\d?)?) ?([a-z]*)$`)
	pointThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
)

// parseQuantity reads a whole number that may have a unit, such as "1.5 GiB".
func parseQuantity(text string, unit func(string) int64) (int64, bool) {
	parts := quantitySyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil || len(text) > maxNameLength || unit(parts[2]) == 0 || pointThousands.MatchString(text) {
		return 0, false
	}
	number, ok := new(big.Rat).SetString(strings.NewReplacer(",", "", "_", "").Replace(parts[1]))
	if !ok {
		return 0, false
	}
	number.Mul(number, big.NewRat(unit(parts[2]), 1))
	// The bound leaves room for sums and products of what is read here.
	const largest = 1 << 50
	return number.Num().Int64(), number.IsInt() && number.Cmp(big.NewRat(largest, 1)) <= 0
}

func count[T int | int64](field *T, least T) value {
	return scalar(field, func(text string) (T, error) {
		n, ok := parseQuantity(text, func(unit string) int64 { return map[string]int64{"": 1, "k": 1e3, "m": 1e6}[unit] })
		if !ok || int64(T(n)) != n || T(n) < least {
			return 0, fmt.Errorf("%s is not a whole number from %d up, such as 150, 3_000 or 4M", quote(text), least)
		}
		return T(n), nil
	}, func(n T) string { return strconv.FormatInt(int64(n), 10) })
}

func size(field *int64) value {
	return scalar(field, func(text string) (int64, error) {
		n, ok := parseQuantity(text, func(unit string) int64 {
			return map[string]int64{
				"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
			}[strings.TrimSuffix(unit, "b")]
		})
		// A small bare number is more likely megabytes than bytes.
		if _, err := strconv.Atoi(text); !ok || n == 0 || err == nil && n < 1000 {
			return 0, fmt.Errorf("%s is not a size; write it with a unit, like 512KiB, 80MiB or 1GB", quote(text))
		}
		return n, nil
	}, formatSize)
}

func formatSize(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := int64(1) << (30 - 10*i); bytes%scale == 0 {
			return strconv.FormatInt(bytes/scale, 10) + unit
		}
	}
	return strconv.FormatInt(bytes, 10) + "B"
}

func duration(field *time.Duration, least time.Duration) value {
	return scalar(field, func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && d < least {
			err = fmt.Errorf("must be at least %s", formatDuration(least))
		}
		return d, err
	}, formatDuration)
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// parseDuration reads what time.ParseDuration does, and days.
func parseDuration(text string) (time.Duration, error) {
	const longest = 36500 * day
	days, rest := 0, strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if parts := leadingDays.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.Atoi(parts[1]) // five digits at most
		if rest = parts[2]; rest == "" {
			rest = "0"
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || d > longest-time.Duration(days)*day {
		return 0, fmt.Errorf("%s is not a length of time; write it with a unit, like 500ms, 45s, 10m, 1h or 90d", quote(text))
	}
	return time.Duration(days)*day + d, nil
}

func parseRetention(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d > 0 && d < day {
		err = errors.New("must be at least 1d, or 0 to keep every call (m stands for minutes; six months are 180d)")
	}
	return d, err
}

func formatDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "0s"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

func money(field *pricing.Money) value { return scalar(field, parseMoney, pricing.Money.String) }

var exponentSyntax = regexp.MustCompile(`^\d{1,20}(\.\d{1,20})?[eE][+-]?\d\d?$`)

// parseMoney also reads exponents, which programs that write YAML use.
func parseMoney(text string) (pricing.Money, error) {
	if exponentSyntax.MatchString(text) {
		if number, ok := new(big.Rat).SetString(text); ok {
			text = number.FloatString(math.MaxInt8)
		}
	}
	return pricing.ParseMoney(text)
}
