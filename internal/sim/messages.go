package sim

// withMessageUsage adds usage to v. Unlike the other formats, Messages leaves cached tokens out of the input.
func (a *answer) withMessageUsage(v object) object {
	if u := a.usage; !a.NoUsage {
		v["usage"] = object{
			"input_tokens": u.Input - u.Cached, "cache_read_input_tokens": u.Cached, "cache_creation_input_tokens": 0,
			"output_tokens": u.Output, "output_tokens_details": object{"thinking_tokens": u.Reasoning},
		}
	}
	return v
}

func (a *answer) stopReason() string {
	switch {
	case a.truncated:
		return "max_tokens"
	case len(a.ToolCalls) > 0:
		return "tool_use"
	}
	return "end_turn"
}

func (a *answer) messageWith(content []object, stopReason string) object {
	return object{
		"id": a.id, "type": "message", "role": "assistant", "model": a.Model, "content": content,
		"stop_reason": orNull(stopReason), "stop_sequence": nil,
	}
}

func (a *answer) thinkingBlock() object {
	return object{"type": "redacted_thinking", "data": a.reasoning}
}

func (a *answer) toolUseBlock(i int) object {
	return object{"type": "tool_use", "id": a.partID("call_", i), "name": a.ToolCalls[i].Name, "input": object{}}
}

func (a *answer) message() object {
	content := []object{a.thinkingBlock()}
	if a.Text != "" {
		content = append(content, object{"type": "text", "text": a.Text})
	}
	for i, call := range a.ToolCalls {
		block := a.toolUseBlock(i)
		block["input"] = call.input()
		content = append(content, block)
	}
	return a.withMessageUsage(a.messageWith(content, a.stopReason()))
}

func (a *answer) messageEvents(st *stream) {
	start := a.messageWith(nil, "")
	start["usage"] = object{"input_tokens": 0, "output_tokens": 0}
	st.named("message_start", object{"message": start})

	index := 0
	block := func(empty object, deltaType, deltaKey string, deltas ...string) {
		st.named("content_block_start", object{"index": index, "content_block": empty})
		for _, delta := range deltas {
			st.named("content_block_delta", object{"index": index, "delta": object{"type": deltaType, deltaKey: delta}})
		}
		st.named("content_block_stop", object{"index": index})
		index++
	}
	block(a.thinkingBlock(), "", "")
	if a.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", a.deltas...)
	}
	for i, call := range a.ToolCalls {
		block(a.toolUseBlock(i), "input_json_delta", "partial_json", call.arguments())
	}

	st.ending()
	st.named("message_delta", a.withMessageUsage(object{"delta": object{"stop_reason": a.stopReason(), "stop_sequence": nil}}))
	st.named("message_stop", object{})
}
