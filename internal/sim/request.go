package sim

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Format is one of the three wire formats.
type Format string

// The wire formats.
const (
	Responses Format = "responses"
	Chat      Format = "chat"
	Messages  Format = "messages"
)

// Request is a valid generation request, as a script sees it. Scripts must not change it.
type Request struct {
	Seq    int // the Seq of its Record
	Format Format
	Header http.Header
	Body   []byte
	Model  string
	Effort string // as sent; empty if none was
	Stream bool
	Tools  []Tool

	fields fields
	items  []item // the elements of "input" or "messages"
}

// Tool is a tool that a request offers.
type Tool struct {
	Name      string
	Type      string         // "function", "custom", "web_search" and so on; empty for a client tool on Messages
	Namespace string         // the Responses namespace that holds it, if any
	Schema    jsontext.Value // of its arguments

	fields fields
}

// Offers reports whether the request declares a tool of that name.
func (r *Request) Offers(name string) bool {
	return r.tool(name).Name != ""
}

func (r *Request) tool(name string) Tool {
	if i := slices.IndexFunc(r.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return r.Tools[i]
	}
	return Tool{}
}

// Prompt returns the text of the last user message that has any.
func (r *Request) Prompt() string {
	for _, it := range slices.Backward(r.items) {
		if it.text("role") == "user" {
			if text := textOf(it.fields["content"]); text != "" {
				return text
			}
		}
	}
	return r.fields.text("input")
}

// ToolResults returns the text of every tool result in the conversation, oldest first.
func (r *Request) ToolResults() []string {
	var results []string
	for _, it := range r.items {
		switch {
		case it.text("role") == "tool":
			results = append(results, textOf(it.fields["content"]))
		case strings.HasSuffix(it.text("type"), "_call_output"):
			results = append(results, textOf(it.fields["output"]))
		}
		for _, block := range it.blocks("tool_result") {
			results = append(results, textOf(block["content"]))
		}
	}
	return results
}

// fields are the members of a JSON object, undecoded.
type fields map[string]jsontext.Value

// item is one message or input item.
type item struct {
	fields
	raw []byte
}

// lenient takes what JavaScript clients send: lone surrogates, above all.
func lenient() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// as decodes raw, giving the zero value where it is absent or of another type.
func as[T any](raw jsontext.Value) T {
	var value, zero T
	if len(raw) == 0 || json.Unmarshal(raw, &value, lenient()) != nil {
		return zero
	}
	return value
}

func (f fields) has(key string) bool      { return f[key] != nil && f[key].Kind() != 'n' }
func (f fields) text(key string) string   { return as[string](f[key]) }
func (f fields) flag(key string) bool     { return as[bool](f[key]) }
func (f fields) number(key string) int64  { return as[int64](f[key]) }
func (f fields) object(key string) fields { return as[fields](f[key]) }
func (f fields) list(key string) []fields { return as[[]fields](f[key]) }

// blocks returns the item's content blocks of one type.
func (it item) blocks(kind string) []fields {
	if !bytes.Contains(it.fields["content"], []byte(kind)) {
		return nil // most content is large and need not be decoded
	}
	return slices.DeleteFunc(it.list("content"), func(b fields) bool { return b.text("type") != kind })
}

// textOf flattens content that is either a string or a list of parts.
func textOf(content jsontext.Value) string {
	if content.Kind() == '"' {
		return as[string](content)
	}
	var text strings.Builder
	for _, part := range as[[]fields](content) {
		text.WriteString(part.text("text"))
	}
	return text.String()
}

// conversationKey names the field that holds the conversation.
func (f Format) conversationKey() string {
	if f == Responses {
		return "input"
	}
	return "messages"
}

// parse reads the body in one pass. What it keeps are slices of the body, not copies.
func (r *Request) parse() error {
	p := parser{jsontext.NewDecoder(bytes.NewBuffer(r.Body), lenient()), r.Body}
	r.fields = fields{}
	err := p.members(r.fields, func(key string) (err error) {
		if key != r.Format.conversationKey() {
			return p.SkipValue()
		}
		r.items, err = p.items()
		return err
	})
	if err != nil {
		return err
	}
	if _, err := p.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("text after the object")
	}
	r.Model = r.fields.text("model")
	r.Stream = r.fields.flag("stream")
	r.Tools = readTools(r.fields.list("tools"), "")
	switch r.Format {
	case Responses:
		r.Effort = r.fields.object("reasoning").text("effort")
	case Chat:
		r.Effort = r.fields.text("reasoning_effort")
	case Messages:
		r.Effort = r.fields.object("output_config").text("effort")
	}
	return nil
}

func readTools(declared []fields, namespace string) []Tool {
	var tools []Tool
	for _, f := range declared {
		kind := f.text("type")
		if kind == "namespace" {
			tools = append(tools, readTools(f.list("tools"), f.text("name"))...)
			continue
		}
		if inner := f.object(kind); inner != nil {
			f = inner // Chat nests the declaration under its type
		}
		schema := f["parameters"]
		if schema == nil {
			schema = f["input_schema"]
		}
		tools = append(tools, Tool{Name: f.text("name"), Type: kind, Namespace: namespace, Schema: schema, fields: f})
	}
	return tools
}

type parser struct {
	*jsontext.Decoder
	body []byte
}

// members reads an object into dst. consume must read exactly the value of the key that it is given.
func (p parser) members(dst fields, consume func(key string) error) error {
	if token, err := p.ReadToken(); err != nil || token.Kind() != '{' {
		return errors.Join(errors.New("expected an object"), err)
	}
	for p.PeekKind() != '}' {
		name, err := p.ReadToken()
		if err != nil {
			return err
		}
		key, start := name.String(), p.InputOffset()
		if err := consume(key); err != nil {
			return err
		}
		dst[key] = p.since(start)
	}
	_, err := p.ReadToken()
	return err
}

// items reads a list of objects. A value that is no list has no items.
func (p parser) items() ([]item, error) {
	if p.PeekKind() != '[' {
		return nil, p.SkipValue()
	}
	if _, err := p.ReadToken(); err != nil {
		return nil, err
	}
	var items []item
	for p.PeekKind() != ']' {
		it, start := item{fields: fields{}}, p.InputOffset()
		if err := p.members(it.fields, func(string) error { return p.SkipValue() }); err != nil {
			return nil, err
		}
		it.raw = p.since(start)
		items = append(items, it)
	}
	_, err := p.ReadToken()
	return items, err
}

// since returns the value that was read from offset start on, without the separator before it.
func (p parser) since(start int64) []byte {
	return bytes.TrimLeft(p.body[start:p.InputOffset()], ":, \t\r\n")
}
