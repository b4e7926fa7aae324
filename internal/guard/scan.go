package guard

// Kind says what a scan found. Only Clean may go to a training tier.
type Kind int

// The kinds of finding. The zero value is the one that knows least.
const (
	Unavailable Kind = iota // an index cannot be read, so nothing can be called clean
	Clean
	Source     // a passage of an indexed repo that is not public
	Credential // a private key or a well-known kind of token
	Marker     // one of the operator's markers
)

func (k Kind) String() string {
	switch k {
	case Clean:
		return "clean"
	case Source:
		return "source"
	case Credential:
		return "credential"
	case Marker:
		return "marker"
	default:
		return "unavailable"
	}
}

// Finding is the first thing that a scan found. It holds nothing from the request.
type Finding struct {
	Kind Kind
	// Repo is the repo whose source matched.
	Repo string
	// Label is the kind of credential, such as "GitHub token", or the marker as
	// the operator wrote it.
	Label string
}

// maxDepth is how many levels of JSON inside strings are taken apart. Below
// that, source is still found, but not behind prefixes or in diffs.
const maxDepth = 8

// patterns is what can be found without an index.
type patterns struct {
	markers     []marker
	credentials bool
}

func compilePatterns(s Settings) patterns {
	return patterns{markers: compileMarkers(s.Markers), credentials: !s.SkipCredentials}
}

// search is what one scan looks for.
type search struct {
	patterns
	// match judges one reading. If nil, no fingerprints are taken.
	match func(Trace) Finding
	// memory may be nil.
	memory *memory
}

// scanner holds the buffers of a scan, which are bounded whatever the input.
type scanner struct {
	levels [maxDepth + 1]struct {
		walker walker
		text   []byte
	}
	reader reader
	lower  []byte
	trace  Trace
}

// scanJSON scans every string in json.
func (s *scanner) scanJSON(q search, json []byte, depth int) Finding {
	level := &s.levels[depth]
	var seed uint64
	remembered := depth == 0 && q.memory != nil
	if remembered {
		seed = q.memory.seed
	}
	for stream := range level.walker.blocks(json, seed) {
		if remembered && q.memory.has(stream.key()) {
			continue
		}
		var clipped bool
		level.text, clipped = stream.appendText(level.text[:0], json)
		if found := s.scanText(q, stripColours(level.text), clipped, depth); found.Kind != Clean {
			return found
		}
		if remembered {
			q.memory.add(stream.key())
		}
	}
	return Finding{Kind: Clean}
}

// scanText may overwrite text.
func (s *scanner) scanText(q search, text []byte, clipped bool, depth int) Finding {
	if depth < maxDepth && holdsJSON(text) {
		if found := s.scanJSON(q, text, depth+1); found.Kind != Clean {
			return found
		}
		// The text is read as it stands too, since it may be an indexed JSON file.
		rest := withoutWordy(text, s.levels[depth+1].walker.long)
		text, clipped = rest, clipped && len(rest) == len(text)
	}
	if q.match != nil && len(text) >= gram {
		for letters := range s.reader.readings(text) {
			s.trace.winnow(letters)
			if found := q.match(s.trace); found.Kind != Clean {
				return found
			}
		}
	}
	return s.scanPatterns(q.patterns, text, clipped)
}

// withoutWordy removes from text, in place, those of its strings that have more
// than enough letters to have matched on their own, which spares reading a file
// in a tool's arguments twice.
func withoutWordy(text []byte, scanned []piece) []byte {
	n, at := 0, 0
	for _, p := range scanned {
		if hasLetters(text[p.from:p.to], 2*guarantee) {
			n += copy(text[n:], text[at:p.from])
			at = p.to
		}
	}
	return text[:n+copy(text[n:], text[at:])]
}

func hasLetters(text []byte, wanted int) bool {
	for i := 0; i < len(text) && wanted > 0; i++ {
		wanted -= int(byteKinds[text[i]] & letter)
	}
	return wanted <= 0
}

func (s *scanner) scanPatterns(p patterns, text []byte, clipped bool) Finding {
	if p.credentials {
		from := 0
		if clipped {
			from = wordContext // the block before has covered these bytes
		}
		if label, found := findCredential(text, from); found {
			return Finding{Kind: Credential, Label: label}
		}
	}
	if len(p.markers) > 0 {
		s.lower = appendLower(s.lower[:0], text)
		for _, m := range p.markers {
			if m.in(s.lower) {
				return Finding{Kind: Marker, Label: m.label}
			}
		}
	}
	return Finding{Kind: Clean}
}
