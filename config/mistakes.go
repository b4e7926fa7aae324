package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A path names one value in a Config, such as "models.3.tier".
type path string

func (p path) key(key string) path { return path(strings.TrimPrefix(string(p)+"."+key, ".")) }
func (p path) index(i int) path    { return p.key(strconv.Itoa(i)) }
func (p path) parent() path        { return p[:max(strings.LastIndexByte(string(p), '.'), 0)] }

// label is the path as messages give it. Indices are left out: after merging
// they are not the file's, and the line says more.
func (p path) label() string {
	keys := slices.DeleteFunc(strings.Split(string(p), "."), func(key string) bool { return key == "" || key[0] <= '9' })
	return strings.Join(keys, ".")
}

// A place is where a value was given: a line of the file, or a flag or variable.
type place struct {
	source string
	line   int
}

func (p place) String() string {
	if p.line == 0 {
		return p.source
	}
	return p.source + ":" + strconv.Itoa(p.line)
}

type mistake struct {
	place
	text string
}

// given reports whether the user wrote the value, rightly or wrongly.
func (r *reader) given(at path) bool {
	_, ok := r.places[at]
	return ok
}

// place returns where the value was given, or else the nearest thing around it.
func (r *reader) place(at path) place {
	for ; at != ""; at = at.parent() {
		if found, ok := r.places[at]; ok {
			return found
		}
	}
	return place{r.file, 1}
}

// fail records a mistake in a value. Only the first is kept, as later ones follow from it.
func (r *reader) fail(at path, format string, args ...any) {
	if r.failed[at] {
		return
	}
	r.failed[at] = true
	text := fmt.Sprintf(format, args...)
	if at != "" {
		text = at.label() + ": " + text
	}
	r.mistakes = append(r.mistakes, mistake{r.place(at), text})
}

func (r *reader) failAt(line int, text string) {
	r.mistakes = append(r.mistakes, mistake{place{r.file, line}, text})
}

// require records the keys that an entry lacks.
func (r *reader) require(at path, what string, keys ...string) {
	missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return r.given(at.key(key)) })
	if len(missing) > 0 {
		r.fail(at, "%s needs %s", what, join(missing, "and"))
	}
}

const maxMistakes = 200

func (r *reader) err() error {
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var lines []error
	for i, m := range slices.Compact(r.mistakes) {
		if i == maxMistakes {
			lines = append(lines, fmt.Errorf("%s: there are more mistakes from here on", m.place))
			break
		}
		lines = append(lines, fmt.Errorf("%s: %s", m.place, m.text))
	}
	return errors.Join(lines...)
}

var (
	harmless  = regexp.MustCompile(`^[\pL\pN_ .,*/$%+-]{0,60}$`)
	tokenLike = regexp.MustCompile(`[\pL\pN]{20}|\pN\pL+\pN+\pL|\p{Ll}\p{Lu}.*\p{Ll}\p{Lu}`)
)

// quote shows what the user wrote, unless it could be a secret in the wrong place.
func quote(text string) string {
	if !harmless.MatchString(text) || tokenLike.MatchString(text) {
		return "what is written here"
	}
	return strconv.Quote(text)
}

// closest returns the choice that word is most likely a slip for, or "".
func closest(word string, choices []string) string {
	if len(word) > maxNameLength {
		return ""
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	word = plain.Replace(strings.ToLower(word))
	best, least := "", min(3, (len(word)+2)/3)+1
	for _, choice := range choices {
		candidate := plain.Replace(strings.ToLower(choice))
		distance := levenshtein.ComputeDistance(word, candidate)
		if len(word) >= 3 && (strings.Contains(candidate, word) || strings.HasPrefix(word, candidate)) {
			distance = min(distance, min(3, (len(word)+2)/3))
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// suggest ends a message with the likely choice, or else with all of them.
func suggest(word string, choices []string) string {
	if meant := closest(word, choices); meant != "" {
		return fmt.Sprintf("did you mean %q?", meant)
	}
	return "use " + join(choices, "or")
}

func join(words []string, conjunction string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
