package ratelimit

import "time"

const (
	// paceRate is the pace as a multiple of the limit. It is above one so that
	// the window, not the pace, decides how much is used.
	paceRate = 1.02

	// The pace may be caught up after a lull, by this long or by this many
	// requests. The second keeps tiny limits from being dealt out one by one.
	paceBurst         = 6 * time.Second
	paceBurstRequests = 4

	// overdraft is how far light users may run ahead of the pace, at the
	// expense of heavy ones.
	overdraft = 40 * time.Second

	// steadySpare is the part of the token limit that a busy queue leaves
	// unstarted. Tokens that are debited at the end arrive unevenly, and once
	// they pass the limit, nothing can start for about as long as a call takes.
	steadySpare = 0.02
	// earlySpare takes its place when tokens are debited at the start, and has
	// only wrong estimates to cover.
	earlySpare = 0.005
	// lightSpare is the part that others leave while light users are about.
	lightSpare = 0.06
)

// pace spreads starts evenly. Each field is the instant at which the calls so
// far will have been paid for at that limit's rate.
type pace struct {
	requests time.Duration
	tokens   time.Duration
}

func newPace() pace { return pace{requests: -10 * life, tokens: -10 * life} }

// next returns the first instant at which another call may start.
func (p *pace) next() time.Duration { return max(p.requests, p.tokens) }

// start pays for a call. A lull before it counts as payment: a large call has
// often waited out its cost already, while the window made room.
func (p *pace) start(now time.Duration, tokens int64, rate Limits) {
	request := paceOf(1, rate.RPM)
	p.requests = max(p.requests+request, now-max(paceBurst, paceBurstRequests*request))
	p.tokens = max(p.tokens+paceOf(tokens, rate.TPM), now-paceBurst)
}

// waive lets the next call start now.
func (p *pace) waive(now time.Duration) {
	p.requests, p.tokens = min(p.requests, now), min(p.tokens, now)
}

func (p *pace) correct(now time.Duration, diff usage, rate Limits) {
	p.requests = max(p.requests+paceOf(diff.requests, rate.RPM), now-10*life)
	p.tokens = min(max(p.tokens+paceOf(diff.tokens, rate.TPM), now-10*life), now+life)
}

func paceOf(amount, perMinute int64) time.Duration {
	return time.Duration(minutesOf(amount, perMinute) / paceRate * float64(time.Minute))
}

// minutesOf returns amount as a part of a limit, between -1 and 1: whatever a
// call used, the window forgets it after a minute.
func minutesOf(amount, perMinute int64) float64 {
	return min(max(float64(amount)/float64(max(perMinute, 1)), -1), 1)
}
