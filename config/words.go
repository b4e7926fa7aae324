package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"example.com/tiergate/internal/policy"
)

const (
	standard    = string(policy.Standard)
	contributor = string(policy.Contributor)

	maxNameLength = 256
)

var errEmpty = errors.New("the value is empty; give one, or remove the key")

func verbatim(text string) string { return text }

// optional lets "" stand for "not set".
func optional(parse func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return parse(text)
	}
}

// word is one of a few words, in any letter case.
func word(field *string, choices ...string) value {
	return scalar(field, func(text string) (string, error) {
		lower := strings.ToLower(text)
		if slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%s is not a choice; %s", quote(text), suggest(text, choices))
	}, verbatim)
}

func effort(field *string) value {
	return word(field, "minimal", "low", "medium", "high", "xhigh", "max")
}

func boolean(field *bool) value {
	return scalar(field, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%s is not a choice; use true or false", quote(text))
	}, strconv.FormatBool)
}

// name is any short text on one line.
func name(field *string) value { return scalar(field, parseName, verbatim) }

func parseName(text string) (string, error) {
	switch {
	case text == "":
		return "", errEmpty
	case len(text) > maxNameLength:
		return "", fmt.Errorf("the value is longer than %d bytes", maxNameLength)
	case strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", errors.New("the value holds a line break or an invisible character; type it again on one line")
	}
	return text, nil
}

func parseLowerName(text string) (string, error) { return parseName(strings.ToLower(text)) }

// Ids travel in headers, paths and metric labels.
var identifierSyntax = regexp.MustCompile(`^[A-Za-z0-9][\w.:/@+-]{0,127}$`)

func identifier(field *string) value { return scalar(field, parseIdentifier, verbatim) }

func parseIdentifier(text string) (string, error) {
	canonical := policy.CanonicalName(text)
	if !identifierSyntax.MatchString(text) || canonical == "" || canonical != policy.CanonicalName(canonical) {
		return "", fmt.Errorf("%s is not an id: use letters, digits and . _ - : / without spaces, and meta/ at most once", quote(text))
	}
	return text, nil
}

var variableSyntax = regexp.MustCompile(`^[A-Z_][A-Z0-9_]{0,63}$`)

func parseVariable(text string) (string, error) {
	if !variableSyntax.MatchString(text) {
		return "", errors.New("expected the name of an environment variable, in capitals and without $, not the secret itself")
	}
	return text, nil
}

var keySyntax = regexp.MustCompile(`^tg_[0-9A-Za-z]{24,}$`)

func parseKeyID(text string) (string, error) {
	if keySyntax.MatchString(text) {
		return "", errors.New(`this is a key itself; use its id, which "tiergate keys list" shows`)
	}
	return parseName(text)
}

func parseMarker(text string) (string, error) {
	const shortest = 4
	if len(text) < shortest {
		return "", fmt.Errorf("a marker of under %d characters would be found in almost every prompt", shortest)
	}
	return parseName(strings.Join(strings.Fields(text), " "))
}

// parseDropField refuses the fields without which a call would change its model,
// its price or what the provider keeps of it.
func parseDropField(text string) (string, error) {
	needed := []string{
		"model", "input", "messages", "stream", "store", "previous_response_id",
		"max_tokens", "max_output_tokens", "max_completion_tokens",
	}
	switch {
	case slices.Contains(needed, strings.ToLower(text)):
		return "", fmt.Errorf("%s cannot be dropped, since policy and accounting depend on it", quote(text))
	case strings.ContainsAny(text, ". ,"):
		return "", fmt.Errorf("%s is not a top-level field of a request; only those can be dropped", quote(text))
	}
	return parseName(text)
}

func parsePath(text string) (string, error) {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot tell where ~ is: %w", err)
		}
		text = filepath.Join(home, rest)
	}
	switch {
	case text == "":
		return "", errEmpty
	case strings.Contains(text, "://"), strings.Contains(text, "-----BEGIN"), strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("expected a path on this machine, not a URL or a file's contents")
	}
	return text, nil
}

func parseZone(text string) (*time.Location, error) {
	if strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	// "Local" could differ between replicas, which must agree on when a day starts.
	zone, err := time.LoadLocation(text)
	if err != nil || text == "" || text == "Local" {
		return nil, fmt.Errorf("%s is not a time zone; use UTC or an IANA name, with its capitals, such as Asia/Tokyo", quote(text))
	}
	return zone, nil
}
