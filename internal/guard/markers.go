package guard

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// marker is a phrase of the operator's. It is found in any letter case, and
// also where it is wrapped over the lines of a comment.
type marker struct {
	label string
	words [][]byte // in lower case
	clue  []byte   // a part of one word that is quick to search for
}

func compileMarkers(phrases []string) []marker {
	var markers []marker
	for _, phrase := range phrases {
		if words := bytes.Fields(appendLower(nil, []byte(phrase))); len(words) > 0 {
			markers = append(markers, marker{strings.TrimSpace(phrase), words, clueOf(words)})
		}
	}
	return markers
}

// clueOf returns the end of a word from its rarest letter on, because a search
// stops at every occurrence of the first byte.
func clueOf(words [][]byte) []byte {
	const commonFirst = "etrnisaolcdupmfhgbyvwxkjqz"
	clue, rarity := words[0], -1
	for _, word := range words {
		for i := 0; i+3 <= len(word); i++ {
			if r := strings.IndexByte(commonFirst, word[i]); r > rarity {
				clue, rarity = word[i:], r
			}
		}
	}
	return clue
}

// in reports whether the marker is in lower, a result of appendLower.
func (m marker) in(lower []byte) bool {
	if !bytes.Contains(lower, m.clue) {
		return false
	}
	for {
		i := bytes.Index(lower, m.words[0])
		if i < 0 {
			return false
		}
		if wordsFollow(lower[i+len(m.words[0]):], m.words[1:]) {
			return true
		}
		lower = lower[i+1:]
	}
}

func wordsFollow(text []byte, words [][]byte) bool {
	for _, word := range words {
		n := gapLength(text, word)
		if n == 0 {
			return false
		}
		text = text[n+len(word):]
	}
	return true
}

// gapLength measures what separates word from the start of text: spaces, or a
// line break with whatever frames a comment or numbers a line. It is zero if
// the word does not come next.
func gapLength(text, word []byte) int {
	const longestGap = 256
	wrapped, spacesOnly := false, true
	for i := 0; i < min(len(text), longestGap); {
		if i > 0 && (wrapped || spacesOnly) && bytes.HasPrefix(text[i:], word) {
			return i
		}
		r, size := utf8.DecodeRune(text[i:])
		if unicode.IsLetter(r) {
			break
		}
		i += size
		spacesOnly = spacesOnly && unicode.IsSpace(r)
		if r == '\n' {
			wrapped = true
			i += prefixLength(text[i:endOfLine(text[:min(len(text), i+longestPrefix)], i)])
		}
	}
	return 0
}

// appendLower appends text in lower case to dst.
func appendLower(dst, text []byte) []byte {
	n := len(dst)
	// No letter grows by more than half in lower case.
	dst = slices.Grow(dst, 2*len(text))[:n+2*len(text)]
	for i := 0; i < len(text); {
		if i+8 <= len(text) {
			if word := binary.LittleEndian.Uint64(text[i:]); word&highBits == 0 {
				upper := (word + everyByte*(0x80-'A')) &^ (word + everyByte*(0x7F-'Z')) & highBits
				binary.LittleEndian.PutUint64(dst[n:], word|upper>>2)
				n, i = n+8, i+8
				continue
			}
		}
		if c := text[i]; c < utf8.RuneSelf {
			dst[n] = c | byteKinds[c]&letter<<5
			n, i = n+1, i+1
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError {
			r = '?'
		}
		n, i = n+utf8.EncodeRune(dst[n:], unicode.ToLower(r)), i+size
	}
	return dst[:n]
}
