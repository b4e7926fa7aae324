package wire

// traits are what one object of a prompt shows about itself. They only ever
// accumulate, so a repeated key cannot hide anything.
type traits struct {
	ids                  []value
	typed                bool // it has a type or a role
	reference, reasoning bool
	history, encrypted   bool
	file, media          bool
}

func (t *traits) note(name []byte, v value) {
	present := !v.isNull() && string(v) != `""` && string(v) != "[]"
	switch string(name) {
	case "type":
		t.typed = t.typed || present
		t.noteType(foldName(v.unquoted()))
	case "role":
		t.typed = t.typed || present
		t.history = t.history || v.is("assistant")
	case "id":
		// Readers take the first or the last of a repeated key.
		t.ids = append(t.ids[:min(len(t.ids), 1)], v)
	case "encrypted_content", "signature":
		t.encrypted = t.encrypted || present
	case "file_id", "file_ids", "vector_store_ids", "container", "container_id":
		t.file = t.file || present
	}
}

func (t *traits) noteType(name []byte) {
	switch string(name) {
	case "item_reference":
		t.reference = true
	case "reasoning":
		t.reasoning = true
	case "redacted_thinking":
		t.encrypted = true
	case "function_call", "custom_tool_call":
		t.history = true
	case "input_image", "image", "image_url", "computer_screenshot", "input_file", "file", "base64", "url",
		"input_audio", "audio", "audio_url", "input_video", "video", "video_url":
		t.media = true
	}
}

// add takes in a finished object. item says that it stands directly in the input of Responses.
func (c *Content) add(t *traits, item bool) {
	c.Encrypted = c.Encrypted || t.encrypted
	c.Files = c.Files || t.file
	c.History = c.History || t.history || t.encrypted || t.reasoning
	for _, id := range t.ids {
		switch {
		case t.reference, item && !t.typed: // the type of a reference is optional
			c.References, c.History = append(c.References, id.text()), true
		case t.reasoning && !t.encrypted && id.text() != "":
			c.BareReasoning = append(c.BareReasoning, id.text())
		}
	}
}
