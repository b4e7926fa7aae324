package wire

import "bytes"

// A mould is a Chat chunk with its text left out. Chunks have no event name to
// sort them by, but nearly all differ from the one before in that string alone,
// and such a chunk can tell the meter nothing new but its length.
type mould struct {
	shape []byte
	gap   int // shape[:gap] ends with the quote that opens the text
}

// take makes a mould of a chunk that has been read in full.
func (m *mould) take(event []byte) {
	const maxShape = 1 << 10
	m.shape = m.shape[:0]
	for _, key := range [...]string{`"content":"`, `"arguments":"`} {
		at := bytes.Index(event, []byte(key))
		if at < 0 {
			continue
		}
		m.gap = at + len(key)
		if end, ok := checkString(event, m.gap-1); ok && m.gap+len(event)-end < maxShape {
			m.shape = append(append(m.shape, event[:m.gap]...), event[end:]...)
		}
		return
	}
}

// fits returns the text of a chunk that is otherwise the same as the mould.
func (m *mould) fits(event []byte) (text []byte, ok bool) {
	if len(m.shape) == 0 || !bytes.HasPrefix(event, m.shape[:m.gap]) {
		return nil, false
	}
	end, ok := checkString(event, m.gap-1)
	if !ok || !bytes.Equal(event[end:], m.shape[m.gap:]) {
		return nil, false
	}
	return event[m.gap : end-1], true
}
