package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"example.com/tiergate/internal/policy"
	"example.com/tiergate/pricing"
)

// warmFor is how long the provider is taken to keep a conversation's prompt cache.
const warmFor = 30 * time.Minute

// A forecast is what a call is expected to use, judging by its size and by its conversation's last call.
type forecast struct {
	key      string // stands for the user and the conversation, and reveals neither
	measured int64  // the prompt's tokens by the rule of thumb
	input    int64
	output   int64
	last     lastCall
}

// A lastCall is what a conversation's previous call used. Losing it costs accuracy, never policy.
type lastCall struct {
	model                   string
	measured, input, output int64
}

func (c *call) makeForecast(ctx context.Context) forecast {
	const (
		newConversationOutput = 32
		maxCorrection         = 4 // subagents share an id, so the last call may have been quite unlike this one
	)
	conversation := c.claims.Conversation
	if conversation == "" {
		conversation = "\x00" + c.decision.Repo // calls from one repo at least share their opening
	}
	sum := sha256.Sum256([]byte(c.row.User + "\x00" + conversation))
	f := forecast{key: hex.EncodeToString(sum[:16]), measured: c.prompt.InputTokens(), output: newConversationOutput}
	f.input = f.measured
	if c.claims.Conversation != "" {
		if text, ok := c.g.conversations.Get(ctx, f.key); ok {
			f.last = decodeLastCall(text)
		}
	}
	if last := f.last; last.measured > 0 {
		f.output = last.output
		f.input = min(max(f.measured*last.input/last.measured, f.measured/maxCorrection, 1), f.measured*maxCorrection)
		if len(c.prompt.References) > 0 { // the provider adds the history itself
			f.input = f.measured + last.input + last.output
		}
	}
	if c.prompt.MaxOutput > 0 {
		f.output = min(f.output, c.prompt.MaxOutput)
	}
	return f
}

// inputOn guesses the input as the model would report it.
func (f forecast) inputOn(model *policy.Model) pricing.Usage {
	guess := pricing.Usage{Input: f.input}
	if model.Context > 0 {
		guess.Input = min(guess.Input, model.Context)
	}
	if f.last.model == model.ID && f.measured > f.last.measured {
		guess.Cached = min(f.last.input, guess.Input)
	}
	return guess
}

// remember keeps a finished call's figures for the conversation's next one.
func (c *call) remember(ctx context.Context, model string, usage pricing.Usage) {
	if c.claims.Conversation == "" {
		return
	}
	text := make([]byte, 0, 16+len(model))
	for _, n := range [...]int64{c.forecast.measured, usage.Input, usage.Output} {
		text = binary.AppendVarint(text, n)
	}
	c.g.conversations.Set(context.WithoutCancel(ctx), c.forecast.key, append(text, model...), warmFor)
}

func decodeLastCall(text []byte) (last lastCall) {
	for _, field := range [...]*int64{&last.measured, &last.input, &last.output} {
		n, width := binary.Varint(text)
		if width <= 0 || n < 0 {
			return lastCall{}
		}
		*field, text = n, text[width:]
	}
	last.model = string(text)
	return last
}
