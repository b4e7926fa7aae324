package guard

import "encoding/json"

// FindPatterns looks for credentials and markers in a text, as a scan would.
func FindPatterns(text []byte, settings Settings) Finding {
	return new(scanner).scanJSON(search{patterns: compilePatterns(settings)}, quote(text), 0)
}

// Probe returns the fingerprints that a scan would look up for a text, in one or
// more traces of at most MaxBatch. The text matches if (*Guard).Check matches any
// of them, so it need not leave the machine that has it.
func Probe(text []byte) []Trace {
	var all Trace
	collect := func(t Trace) Finding {
		all.Prints, all.Steps = append(all.Prints, t.Prints...), append(all.Steps, t.Steps...)
		return Finding{Kind: Clean}
	}
	new(scanner).scanJSON(search{match: collect}, quote(text), 0)

	var traces []Trace
	for len(all.Prints) > MaxBatch {
		traces = append(traces, Trace{all.Prints[:MaxBatch], all.Steps[:MaxBatch]})
		all = Trace{all.Prints[MaxBatch-2*reach:], all.Steps[MaxBatch-2*reach:]}
	}
	return append(traces, all)
}

func quote(text []byte) []byte {
	quoted, _ := json.Marshal(string(text)) // a string always encodes
	return quoted
}
