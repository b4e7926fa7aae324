package ratelimit

import (
	"cmp"
	"slices"
	"time"
)

// Instants are durations since the Limiter was made, so that a change of the
// wall clock moves nothing.
const (
	tickLength = 100 * time.Millisecond

	// lifeTicks is how long a slot counts: a minute, the slot's own length, and
	// a margin because the provider's minute starts when the call reaches it.
	lifeTicks = 600 + 1 + 2
	life      = lifeTicks * tickLength

	// unlimited stands for no limit, and maxTokens caps one call. Both keep
	// sums exact in Lua's floating point.
	unlimited = 1 << 53
	maxTokens = 1 << 40
)

func tickOf(t time.Duration) int64 { return int64(t / tickLength) }

// usage is an amount of use, or a correction to one.
type usage struct {
	requests int64
	tokens   int64 // dated by the start of their call
	finished int64 // the same tokens, dated by its end
}

// oneCall is the charge for starting a call.
func oneCall(tokens int64) usage { return usage{requests: 1, tokens: tokens} }

func (u usage) plus(v usage) usage {
	return usage{u.requests + v.requests, u.tokens + v.tokens, u.finished + v.finished}
}

func (u usage) minus(v usage) usage {
	return usage{u.requests - v.requests, u.tokens - v.tokens, u.finished - v.finished}
}

// level is how much of each limit u takes up.
func (u usage) level() Limits {
	return Limits{RPM: max(u.requests, 0), TPM: max(u.tokens, u.finished, 0)}
}

// admits reports whether a call fits on top of u. window.lua has the same rule.
func (u usage) admits(tokens int64, room Limits) bool {
	used := u.level()
	return used.RPM < room.RPM && used.TPM+tokens <= room.TPM
}

type slot struct {
	tick int64
	usage
}

// tally is the use of the last minute.
type tally struct {
	slots []slot // oldest first; ticks with no use have none
	sum   usage
}

func (t *tally) add(tick int64, u usage) {
	i := len(t.slots) - 1
	if i < 0 || t.slots[i].tick != tick {
		var found bool
		i, found = slices.BinarySearchFunc(t.slots, tick, func(s slot, tick int64) int { return cmp.Compare(s.tick, tick) })
		if !found {
			t.slots = slices.Insert(t.slots, i, slot{tick: tick})
		}
	}
	t.slots[i].usage = t.slots[i].plus(u)
	t.sum = t.sum.plus(u)
}

// expire drops the slots that no longer count at now.
func (t *tally) expire(now time.Duration) {
	for len(t.slots) > 0 && t.slots[0].tick+lifeTicks <= tickOf(now) {
		t.sum = t.sum.minus(t.slots[0].usage)
		t.slots = t.slots[1:]
	}
}

func (t *tally) clone() tally { return tally{slots: slices.Clone(t.slots), sum: t.sum} }
