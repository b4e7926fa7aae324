package wire

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A value is the text of one JSON value. Its methods find their way through it
// without validating or copying; on text that is not JSON they stop early.
type value []byte

// A member is one entry of an object, or one element of an array, with its place in the parent's text.
type member struct {
	name       []byte // unquoted; nil in an array
	value      value
	start, end int // from the name's opening quote to the value's last byte
}

func (m member) valueStart() int { return m.end - len(m.value) }

// kind returns the first byte of the value, or 'n', as for null, if it is absent.
func (v value) kind() byte {
	if len(v) == 0 {
		return 'n'
	}
	return v[0]
}

func (v value) isNull() bool { return v.kind() == 'n' }

// members ranges over an object or an array, and over nothing else.
func (v value) members() iter.Seq[member] {
	return func(yield func(member) bool) {
		if v.kind() != '{' && v.kind() != '[' {
			return
		}
		for i := 1; ; {
			m, ok := v.memberAt(i)
			if !ok || !yield(m) {
				return
			}
			if i = skipSpace(v, m.end); i == len(v) || v[i] != ',' {
				return
			}
			i++
		}
	}
}

func (v value) memberAt(i int) (member, bool) {
	i = skipSpace(v, i)
	m := member{start: i}
	if v[0] == '{' {
		if i == len(v) || v[i] != '"' {
			return m, false
		}
		nameEnd := skipString(v, i)
		m.name = v[i:nameEnd].unquoted()
		if i = skipSpace(v, nameEnd); i == len(v) || v[i] != ':' {
			return m, false
		}
		i = skipSpace(v, i+1)
	}
	m.end = skipValue(v, i)
	m.value = v[i:m.end]
	return m, m.end > i
}

// get follows a path of names, and returns nil where it leads nowhere.
func (v value) get(path ...string) value {
	for _, name := range path {
		var found value
		for m := range v.members() {
			if string(m.name) == name {
				found = m.value
				break
			}
		}
		v = found
	}
	return v
}

// unquoted returns the content of a string, and nil for anything else.
func (v value) unquoted() []byte {
	if len(v) < 2 || v[0] != '"' {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // a lone surrogate becomes U+FFFD
	return text
}

// text is unquoted as any JSON reader gives it, with U+FFFD for each byte that is not UTF-8.
func (v value) text() string {
	text := v.unquoted()
	if !utf8.Valid(text) {
		text, _ = jsontext.AppendUnquote(nil, v)
	}
	return string(text)
}

func (v value) is(text string) bool { return string(v.unquoted()) == text }

// maxCount is far above any real token count, and low enough that sums of costs cannot overflow.
const maxCount = 1 << 31

// count reads a number that is not negative and not absurd.
func (v value) count() (int64, bool) {
	if v.kind() < '0' || v.kind() > '9' {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(v), 64)
	if err != nil || n > maxCount {
		return 0, false
	}
	return int64(n), true
}

// textBytes adds up the lengths of all the string values within v.
func (v value) textBytes() int64 {
	var total int64
	for i := 0; i < len(v); i++ {
		if v[i] != '"' {
			continue
		}
		end := skipString(v, i)
		if next := skipSpace(v, end); next == len(v) || v[next] != ':' {
			total += int64(max(end-i-2, 0))
		}
		i = end - 1
	}
	return total
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// skipString returns the offset after the string that opens at i.
func skipString(b []byte, i int) int {
	for i++; ; i++ {
		quote := bytes.IndexByte(b[i:], '"')
		if quote < 0 {
			return len(b)
		}
		i += quote
		slashes := 0
		for b[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i + 1
		}
	}
}

// skipValue returns the offset after the value that starts at i.
func skipValue(b []byte, i int) int {
	for depth := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			if i = skipString(b, i) - 1; depth == 0 {
				return i + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			if depth--; depth == 0 {
				return i + 1
			}
		case ',', ' ', '\n', '\t', '\r':
			if depth == 0 {
				return i
			}
		}
	}
	return i
}

func trimmed(text []byte) value { return bytes.Trim(text, " \t\r\n") }

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 becomes U+FFFD
	return quoted
}
