package config

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A rule is refused for being covered, so covers must never say so wrongly.
func TestCoversHasNoCounterexample(t *testing.T) {
	repos := []string{"h.io"}
	for i := 0; strings.Count(repos[i], "/") < 4; i++ {
		for _, segment := range []string{"a", "b", "ab", "ba", "c"} {
			repos = append(repos, repos[i]+"/"+segment)
		}
	}
	globs := rapid.Map(
		rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*", "**", "a*", "*b", "a**", "**b"}), 1, 3),
		func(segments []string) string { return "h.io/" + strings.Join(segments, "/") })
	rapid.Check(t, func(t *rapid.T) {
		narrow := newReach(globs.Draw(t, "narrow"))
		if !narrow.covers(narrow) {
			t.Fatal("a pattern does not cover itself")
		}
		for _, glob := range rapid.SliceOfN(globs, 10, 10).Draw(t, "wide") {
			wide := newReach(glob)
			if !wide.covers(narrow) {
				continue
			}
			for _, repo := range repos[1:] {
				if narrow.pattern.Match(repo) && !wide.pattern.Match(repo) {
					t.Fatalf("%s is said to cover %s, but lacks %s", glob, narrow.pattern, repo)
				}
			}
		}
	})
}
