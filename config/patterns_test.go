package config

import (
	"math/big"
	"strings"
	"testing"
)

// paths lists every path of up to depth of the segments, under one host.
func paths(depth int, segments ...string) []string {
	all := []string{"h.io"}
	for i := 0; strings.Count(all[i], "/") < depth; i++ {
		for _, segment := range segments {
			all = append(all, all[i]+"/"+segment)
		}
	}
	return all[1:]
}

// A rule is refused for being covered, so covers must never say so wrongly.
func TestCoversHasNoCounterexample(t *testing.T) {
	repos := paths(4, "a", "b", "ab", "c")
	var reaches []reach
	var matched []*big.Int
	for _, glob := range paths(3, "a", "*", "**", "a*", "*b", "a**") {
		r, set := newReach(glob), new(big.Int)
		for i, repo := range repos {
			if r.pattern.Match(repo) {
				set.SetBit(set, i, 1)
			}
		}
		reaches, matched = append(reaches, r), append(matched, set)
	}
	for i, narrow := range reaches {
		if !narrow.covers(narrow) {
			t.Errorf("%s does not cover itself", narrow.pattern)
		}
		for j, wide := range reaches {
			if left := new(big.Int).AndNot(matched[i], matched[j]); left.Sign() != 0 && wide.covers(narrow) {
				t.Errorf("%s is said to cover %s, but lacks %s", wide.pattern, narrow.pattern, repos[left.TrailingZeroBits()])
			}
		}
	}
}
