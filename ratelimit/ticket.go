package ratelimit

import (
	"fmt"
	"time"
)

// Cause says why a call was refused.
type Cause int

// The causes of a [Refusal].
const (
	Busy      Cause = iota // it cannot start in time
	QueueFull              // it would have to wait, and its user holds most of a full queue
	TooLarge               // it needs more tokens than a whole minute has, so retrying is useless
)

// String returns the cause as one word, fit for a metric's label.
func (c Cause) String() string {
	switch c {
	case Busy:
		return "busy"
	case QueueFull:
		return "queue_full"
	case TooLarge:
		return "too_large"
	}
	return fmt.Sprintf("Cause(%d)", int(c))
}

// A Refusal is the error for a call that may not start. It was charged nothing.
type Refusal struct {
	Cause Cause
	// RetryAfter is how long until the call could start, if no other arrives.
	// It can pass a minute, and is zero only for TooLarge.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	switch r.Cause {
	case TooLarge:
		return "the call needs more tokens than the limit allows in a minute"
	case QueueFull:
		return "too many calls are waiting"
	default:
		return fmt.Sprintf("the limit has no room for the call for another %v", r.RetryAfter.Round(tickLength))
	}
}

func refusal(cause Cause, wait time.Duration) *Refusal {
	return &Refusal{Cause: cause, RetryAfter: max(wait, tickLength)}
}

// Headroom is a pair of limits and what is left of them.
type Headroom struct {
	Limit     Limits
	Remaining Limits
}

// A Ticket is an admitted call's charge. End it with [Ticket.Settle] or
// [Ticket.Cancel]: the first of them counts, and without either the estimate
// stands. All methods do nothing on a nil Ticket.
type Ticket struct {
	limiter *Limiter // nil when no limit applied
	charge  charge
	limit   Limits
	ended   bool

	keyID string // of a key's ticket

	model  *model // of a model's ticket, like the rest
	flow   flowID
	serial uint64 // its place in the model's order of starts
	paced  bool   // whether it started under contention
}

// Headroom returns the limits and what was left of them once the call had
// been charged. Both are zero where there is no limit.
func (t *Ticket) Headroom() Headroom {
	var h Headroom
	if t == nil {
		return h
	}
	used := t.charge.used.level()
	if t.limit.RPM < unlimited {
		h.Limit.RPM, h.Remaining.RPM = t.limit.RPM, max(t.charge.room.RPM-used.RPM, 0)
	}
	if t.limit.TPM < unlimited {
		h.Limit.TPM, h.Remaining.TPM = t.limit.TPM, max(t.charge.room.TPM-used.TPM, 0)
	}
	return h
}

// Settle replaces the estimate with the tokens that the call used.
func (t *Ticket) Settle(tokens int64) { t.end(oneCall(clampTokens(tokens))) }

// Cancel returns the request and its tokens, for a call that used neither.
func (t *Ticket) Cancel() { t.end(usage{}) }

func (t *Ticket) end(used usage) {
	if t == nil || t.limiter == nil {
		return
	}
	l := t.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.ended {
		return
	}
	t.ended = true
	var w *window
	if t.model != nil {
		w = l.endModelCall(t, used)
	} else {
		w = l.endKeyCall(t, used)
	}
	if l.sharing() && len(w.unsent.slots) > 0 {
		l.exchange(w, query{})
	}
}

func clampTokens(tokens int64) int64 { return min(max(tokens, 0), maxTokens) }
