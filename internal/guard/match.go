package guard

import "slices"

// A match is hitsToMatch different fingerprints of one repo that cover
// lettersToMatch letters, and start within reach letters of each other. A copied
// passage hits with every fingerprint. The idioms that all code shares are short
// and hit here and there, and would add up over a long prompt if distance did
// not count.
const (
	hitsToMatch    = 3
	lettersToMatch = 88
	// reach is the least that keeps the guarantee.
	reach = lettersToMatch - gram + window

	// guarantee is the length from which a passage is sure to match: up to
	// window-1 letters at either end may lie outside its fingerprints.
	guarantee = lettersToMatch + 2*(window-1)
)

// hit is a fingerprint that no public repo has, but some others do.
type hit struct {
	at    int // in letters
	print Fingerprint
	repos []slot
}

// match looks for a passage of a repo that is not public.
func (v *view) match(t Trace) Finding {
	var (
		buffer [16]hit
		recent = buffer[:0]
		likely uint64
		at     int
	)
	for i, p := range t.Prints {
		if i%64 == 0 {
			likely = v.indexes.table.sift(t.Prints[i:min(i+64, len(t.Prints))])
		}
		at += int(t.Steps[i])
		if likely>>(i%64)&1 == 0 {
			continue
		}
		repos := v.indexes.table.holders(p)
		if len(repos) == 0 || v.anyPublic(repos) {
			continue
		}
		for len(recent) > 0 && (at-recent[0].at > reach || len(recent) > reach) {
			recent = slices.Delete(recent, 0, 1)
		}
		recent = append(recent, hit{at, p, repos})
		if matched := matchedRepos(recent); len(matched) > 0 {
			return Finding{Kind: Source, Repo: v.likeliest(matched, t.Prints[i:])}
		}
	}
	return Finding{Kind: Clean}
}

func (v *view) anyPublic(repos []slot) bool {
	return slices.ContainsFunc(repos, func(repo slot) bool { return v.public[repo] })
}

// matchedRepos returns the repos that the last hit brings to a match.
func matchedRepos(recent []hit) (matched []slot) {
	for _, repo := range recent[len(recent)-1].repos {
		var buffer [hitsToMatch]Fingerprint
		different, covered, end := buffer[:0], 0, 0
		for _, h := range recent {
			if _, ok := slices.BinarySearch(h.repos, repo); !ok {
				continue
			}
			covered, end = covered+h.at+gram-max(h.at, end), h.at+gram
			if len(different) < hitsToMatch && !slices.Contains(different, h.print) {
				different = append(different, h.print)
			}
		}
		if len(different) == hitsToMatch && covered >= lettersToMatch {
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
