package wire

import (
	"bytes"
	"net/http"
)

// RefusesReasoning reports whether an error reply says that the request's
// encrypted reasoning was issued to another account.
func RefusesReasoning(status int, body []byte) bool {
	return status == http.StatusBadRequest && bytes.Contains(body, []byte("not issued to this caller"))
}

// WithoutReasoning returns a copy of the request that lacks its reasoning items
// and blocks. It reports false if there are none.
func (r *Request) WithoutReasoning() (*Request, bool) {
	name, filter := "input", dropReasoning
	if r.Format != Responses {
		name, filter = "messages", dropReasoningBlocks
	}
	list, changed := filterArray(r.field(name), filter)
	if !changed {
		return nil, false
	}
	stripped, err := Parse(r.Format, bytes.Join(splice(r.body, r.fields, []change{{name, list}}), nil))
	return stripped, err == nil
}

func dropReasoning(item value) value {
	switch item.get("type").text() {
	case "reasoning", "redacted_thinking", "thinking":
		return nil
	}
	return item
}

// dropReasoningBlocks also drops a message that held nothing else, as an empty one is an error.
func dropReasoningBlocks(message value) value {
	content, changed := filterArray(message.get("content"), dropReasoning)
	switch {
	case !changed:
		return message
	case string(content) == "[]":
		return nil
	}
	return message.with(change{"content", content})
}

// filterArray maps the elements of an array, leaving out those that become nil.
func filterArray(array value, filter func(value) value) (filtered value, changed bool) {
	if array.kind() != '[' {
		return array, false
	}
	filtered = append(make(value, 0, len(array)), '[')
	for element := range array.members() {
		kept := filter(element.value)
		changed = changed || len(kept) != len(element.value)
		if kept != nil && len(filtered) > 1 {
			filtered = append(filtered, ',')
		}
		filtered = append(filtered, kept...)
	}
	return append(filtered, ']'), changed
}
