package guard

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// appendUnescaped appends the text of a JSON string's inside to dst. The input
// may be cut anywhere, or not be JSON at all: what is no escape stays as it is.
func appendUnescaped(dst, raw []byte) []byte {
	n := len(dst)
	dst = slices.Grow(dst, len(raw))[:n+len(raw)] // no escape is shorter than its text
	for i := 0; i < len(raw); {
		// Copy eight bytes at a time, and step back to the first backslash.
		for i+8 <= len(raw) {
			word := binary.LittleEndian.Uint64(raw[i:])
			binary.LittleEndian.PutUint64(dst[n:], word)
			if found := firstByte(word, '\\'); found != 0 {
				plain := bits.TrailingZeros64(found) / 8
				i, n = i+plain, n+plain
				break
			}
			i, n = i+8, n+8
		}
		for ; i+1 < len(raw) && raw[i] == '\\' && shortEscapes[raw[i+1]] != 0; i, n = i+2, n+1 {
			dst[n] = shortEscapes[raw[i+1]]
		}
		if r, size := unicodeEscape(raw[i:]); size > 0 {
			i, n = i+size, n+utf8.EncodeRune(dst[n:], r)
		} else if i < len(raw) {
			dst[n] = raw[i]
			i, n = i+1, n+1
		}
	}
	return dst[:n]
}

// These treat a uint64 as eight bytes.
const (
	everyByte = 0x0101010101010101
	highBits  = everyByte * 0x80
)

// firstByte is zero if no byte of word is c. Else its lowest set bit is in the
// first that is.
func firstByte(word uint64, c byte) uint64 {
	word ^= everyByte * uint64(c)
	return (word - everyByte) &^ word & highBits
}

var shortEscapes = [256]byte{'n': '\n', 't': '\t', 'r': '\r', 'b': '\b', 'f': '\f', '"': '"', '\\': '\\', '/': '/'}

// unicodeEscape reads the \uXXXX, or the pair of them, that starts raw, if any.
func unicodeEscape(raw []byte) (r rune, size int) {
	if !hasPrefix(raw, `\u`) {
		return 0, 0
	}
	r, ok := hex4(raw[2:])
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(r) && hasPrefix(raw[6:], `\u`) {
		low, _ := hex4(raw[8:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

// hex4 reads the four hexadecimal digits that start text.
func hex4(text []byte) (r rune, ok bool) {
	if len(text) < 4 {
		return 0, false
	}
	for _, c := range text[:4] {
		switch {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case isHex(c):
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}

func isHex(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }
