package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxDepth      = 512
	maxFields     = 256
	maxReferences = 10_000
)

// JavaScript clients cut strings inside surrogate pairs, so invalid Unicode has
// to pass. Repeated names matter only at the top level, which checkNames covers.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// A walker makes the one validating pass over a request, and notes its Content on the way.
type walker struct {
	dec     jsontext.Decoder
	source  bytes.Buffer // the decoder reads a Buffer without copying
	content *Content
}

var walkers = sync.Pool{New: func() any { return new(walker) }}

// A place tells the walker what the value before it means to the provider.
type place uint8

const (
	prompt    place = iota // content, which may refer to things unseen
	inputList              // the top-level "input" of Responses
	inputItem              // one of its elements
	inert                  // a schema, tool arguments or metadata, whose keys are the user's own
)

// walk validates the body and finds its top-level fields.
func (r *Request) walk() error {
	w := walkers.Get().(*walker)
	w.source, w.content = *bytes.NewBuffer(r.body), &r.Content
	w.dec.Reset(&w.source, lenient)
	defer func() {
		w.source, w.content = bytes.Buffer{}, nil
		w.dec.Reset(&w.source)
		walkers.Put(w)
	}()
	err := r.walkFields(w)
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the body is not valid JSON: it ends too early")
	case errors.As(err, &syntax):
		// The library's own message would quote the prompt.
		return fmt.Errorf("the body is not valid JSON: the fault is at byte %d", syntax.ByteOffset)
	}
	return err
}

func (r *Request) walkFields(w *walker) error {
	if len(trimmed(r.body)) == 0 {
		return errors.New("the body is empty; send a JSON object")
	}
	token, err := w.dec.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '{' {
		return errors.New("the body must be a JSON object")
	}
	r.fields = make([]member, 0, 8)
	for w.dec.PeekKind() != '}' {
		if len(r.fields) == maxFields {
			return fmt.Errorf("the body has more than %d top-level keys", maxFields)
		}
		name, err := w.dec.ReadValue()
		if err != nil {
			return err
		}
		nameEnd := w.offset()
		field := member{start: nameEnd - len(name)}
		field.name = value(r.body[field.start:nameEnd]).unquoted()
		at := placeOf(field.name, prompt)
		if string(field.name) == "input" {
			at = inputList
		}
		if _, err := w.value(at, 2); err != nil {
			return err
		}
		field.end = w.offset()
		field.value = r.body[skipSpace(r.body, skipSpace(r.body, nameEnd)+1):field.end]
		r.fields = append(r.fields, field)
	}
	if _, err := w.dec.ReadToken(); err != nil {
		return err
	}
	if skipSpace(r.body, w.offset()) != len(r.body) {
		return errors.New("the body is not valid JSON: there is more text after the object")
	}
	return nil
}

func (w *walker) offset() int { return int(w.dec.InputOffset()) }

func placeOf(name []byte, parent place) place {
	switch string(name) {
	case "input", "parameters", "input_schema", "schema", "metadata", "client_metadata", "safeguards":
		return inert
	}
	if parent == inert {
		return inert
	}
	return prompt
}

// value consumes one value, and returns its text unless it is an object or an array.
func (w *walker) value(at place, depth int) (value, error) {
	kind := w.dec.PeekKind()
	if kind != '{' && kind != '[' {
		text, err := w.dec.ReadValue()
		if err != nil {
			return nil, err
		}
		return value(text), nil
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("the body is nested more than %d levels deep", maxDepth)
	}
	if _, err := w.dec.ReadToken(); err != nil {
		return nil, err
	}
	walk := w.array
	if kind == '{' {
		walk = w.object
	}
	if err := walk(at, depth); err != nil {
		return nil, err
	}
	_, err := w.dec.ReadToken()
	return nil, err
}

func (w *walker) array(at place, depth int) error {
	if at == inputList {
		at = inputItem
	}
	for w.dec.PeekKind() != ']' {
		if _, err := w.value(at, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) object(at place, depth int) error {
	var found traits
	start, media, mediaBytes := w.offset(), w.content.Media, w.content.mediaBytes
	for w.dec.PeekKind() != '}' {
		quoted, err := w.dec.ReadValue()
		if err != nil {
			return err
		}
		key, child := otherKey, inert
		if at != inert {
			name := foldName(value(quoted).unquoted())
			key, child = keyOf(name), placeOf(name, at)
		}
		v, err := w.value(child, depth+1)
		if err != nil {
			return err
		}
		if key != otherKey {
			found.note(key, v)
		}
	}
	if found.media { // an image and its source are one medium
		w.content.Media, w.content.mediaBytes = media+1, mediaBytes+w.offset()-start
	}
	w.content.add(&found, at == inputItem || at == inputList)
	if len(w.content.References)+len(w.content.BareReasoning) > maxReferences {
		return fmt.Errorf("the request refers to more than %d stored items", maxReferences)
	}
	return nil
}
