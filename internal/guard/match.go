package guard

import "slices"

const (
	// A match is hitsToMatch different fingerprints of one repo among reach
	// consecutive ones. A copied passage hits with every fingerprint, while the
	// idioms that all code shares hit here and there, and would add up over a
	// long prompt if distance did not count.
	hitsToMatch = 3
	reach       = 8
)

// hit is a fingerprint that belongs to no public repo, but to some others.
type hit struct {
	position int
	print    Fingerprint
	repos    []slot
}

// match looks for a passage of a repo that is not public in one reading's
// fingerprints.
func (v *view) match(prints []Fingerprint) Finding {
	var buffer [reach]hit
	recent := buffer[:0]
	for i, p := range prints {
		repos := v.indexes.table.holders(p)
		if len(repos) == 0 || v.anyPublic(repos) {
			continue
		}
		recent = slices.DeleteFunc(recent, func(h hit) bool { return i-h.position >= reach || h.print == p })
		recent = append(recent, hit{i, p, repos})
		if len(recent) < hitsToMatch {
			continue
		}
		if matched := holdersOfEnough(recent); len(matched) > 0 {
			return Finding{Kind: Source, Repo: v.likeliest(matched, prints[recent[0].position:])}
		}
	}
	return Finding{Kind: Clean}
}

func (v *view) anyPublic(repos []slot) bool {
	return slices.ContainsFunc(repos, func(repo slot) bool { return v.public[repo] })
}

// holdersOfEnough returns the repos that the last hit brings to a match.
func holdersOfEnough(recent []hit) (matched []slot) {
	for _, repo := range recent[len(recent)-1].repos {
		n := 0
		for _, h := range recent {
			if _, ok := slices.BinarySearch(h.repos, repo); ok {
				n++
			}
		}
		if n >= hitsToMatch {
			matched = append(matched, repo)
		}
	}
	return matched
}

// likeliest names the matched repo that has most of what follows. Ties go by
// name, so that every replica gives the same answer.
func (v *view) likeliest(matched []slot, prints []Fingerprint) string {
	counts := make(map[slot]int)
	for _, p := range prints[:min(len(prints), 256)] {
		for _, repo := range v.indexes.table.holders(p) {
			counts[repo]++
		}
	}
	best := matched[0]
	for _, repo := range matched[1:] {
		if counts[repo] > counts[best] || counts[repo] == counts[best] && v.indexes.names[repo] < v.indexes.names[best] {
			best = repo
		}
	}
	return v.indexes.names[best]
}
