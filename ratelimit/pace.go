package ratelimit

import "time"

const (
	// paceRate is the pace as a multiple of the limit. It is above one so that
	// the window, not the pace, decides how much is used.
	paceRate = 1.02

	// The pace may be caught up after a lull, by this long or by this many
	// requests. The second keeps tiny limits from being dealt out one by one.
	paceBurst         = 2 * time.Second
	paceBurstRequests = 4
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
	p.requests = max(min(p.requests, now)+request, now-max(paceBurst, paceBurstRequests*request))
	p.tokens = max(min(p.tokens, now)+paceOf(tokens, rate.TPM), now-paceBurst)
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
