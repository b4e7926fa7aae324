package guard

import (
	"encoding/json"
	"slices"
)

// FindPatterns looks for credentials and markers in a text, as a scan would.
func FindPatterns(text []byte, settings Settings) Finding {
	return new(scanner).scanJSON(search{patterns: compilePatterns(settings)}, quote(text), 0)
}

// Probe returns the fingerprints that a scan would look up for a text, in
// batches of bounded size. The text matches if (*Guard).Check matches any batch,
// so it need not leave the machine that has it.
func Probe(text []byte) [][]Fingerprint {
	var all []Fingerprint
	collect := func(prints []Fingerprint) Finding {
		if len(prints) >= hitsToMatch {
			// Blanks keep one reading's hits out of the next one's reach.
			all = append(append(all, prints...), make([]Fingerprint, reach)...)
		}
		return Finding{Kind: Clean}
	}
	new(scanner).scanJSON(search{match: collect}, quote(text), 0)

	var batches [][]Fingerprint
	for len(all) > MaxBatch {
		batches = append(batches, slices.Clip(all[:MaxBatch]))
		all = all[MaxBatch-reach:]
	}
	return append(batches, all)
}

func quote(text []byte) []byte {
	quoted, _ := json.Marshal(string(text)) // a string always encodes
	return quoted
}
