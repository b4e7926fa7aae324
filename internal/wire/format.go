// Package wire knows the three API formats: how to read a request and edit it in
// place, how to meter a reply, and how errors look. It keeps bodies as bytes and
// never decodes one whole.
package wire

import "example.com/tiergate/internal/policy"

// A Format is one of the provider's APIs.
type Format string

// The formats.
const (
	Responses Format = "responses"
	Chat      Format = "chat"
	Messages  Format = "messages"
)

// LowestEffort is the lowest level that the provider takes in this format.
func (f Format) LowestEffort() policy.Effort {
	if f == Messages {
		return policy.Low
	}
	return policy.Minimal
}

// An effortField is where one format keeps the effort.
type effortField struct {
	format Format
	name   string
	nested bool // the level is the "effort" member of an object
}

var effortFields = [...]effortField{
	{Responses, "reasoning", true},
	{Chat, "reasoning_effort", false},
	{Messages, "output_config", true},
}

// BytesPerToken is the rule of thumb for text that the provider has not counted.
const BytesPerToken = 4
