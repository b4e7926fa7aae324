package ratelimit

import "time"

const (
	// limitMemory is how long a reported limit is believed. It must end: a
	// limit so low that no call is sent could never be corrected.
	limitMemory = 10 * time.Minute

	// Outside use is taken as steady for outsideHold after a report. Then it
	// fades until the minute is over, which lets a call through to ask again.
	outsideHold = 20 * time.Second

	// enoughEvidence is how many reports it takes to show that debits are early.
	enoughEvidence = 8
)

// provider is what the provider last said about a model.
type provider struct {
	requests report
	tokens   report
	serial   uint64 // of the newest call that brought a report
	early    int    // evidence that tokens are debited when a call starts
}

// debitsEarly reports whether counting tokens by the end of their calls is
// needless caution with this provider.
func (p *provider) debitsEarly() bool { return p.early >= enoughEvidence }

// weigh compares the tokens that the provider reports as used with both counts.
func (p *provider) weigh(reported int64, ours usage) {
	distance := func(a, b int64) int64 { return max(a-b, b-a) }
	switch near := distance(ours.tokens, ours.finished) / 4; {
	case distance(reported, ours.tokens) < near:
		p.early = min(p.early+1, 2*enoughEvidence)
	case distance(reported, ours.finished) < near:
		p.early = max(p.early-2, -4*enoughEvidence)
	}
}

// report is the provider's word on one limit.
type report struct {
	limit     int64 // zero if it has named none
	limitAt   time.Duration
	outside   int64 // use that the window does not know of
	hidden    int64 // how much more of it there may be
	outsideOf int64 // the limit that outside is a part of
	usedAt    time.Duration
}

// allowance returns the limit in force, and what outside use leaves of the
// provider's. A configured limit below the provider's is this gateway's alone,
// so others do not eat into it until they have used up the difference.
func (r *report) allowance(at time.Duration, configured int64) (limit, free int64) {
	limit, free = configured, unlimited
	if r.limit > 0 && at-r.limitAt < limitMemory {
		limit = min(limit, r.limit)
	}
	if outside := r.outsideAt(at); outside > 0 {
		free = max(r.outsideOf-outside-min(r.hidden, outside/2), 0)
	}
	return limit, free
}

func (r *report) outsideAt(at time.Duration) int64 {
	if r.outside == 0 {
		return 0
	}
	left := float64(r.usedAt+time.Minute-at) / float64(time.Minute-outsideHold)
	return int64(float64(r.outside) * min(max(left, 0), 1))
}

// note takes in one pair of headers, given the use that is known to be ours.
func (r *report) note(now time.Duration, limit, remaining, configured, ours int64) {
	if limit > 0 {
		r.limit, r.limitAt = min(limit, unlimited), now
	}
	of := r.limit
	if of == 0 {
		of = configured
	}
	if remaining >= 0 && of < unlimited {
		r.outside, r.hidden = max(of-min(remaining, of)-ours, 0), 0
		r.outsideOf, r.usedAt = of, now
	}
}

// own takes back what a call used beyond its estimate. A report made while it
// ran may have counted that already, and it then passed for outside use.
func (r *report) own(started, excess int64) {
	if excess > 0 && started <= tickOf(r.usedAt) {
		excess = min(excess, r.outside)
		r.outside, r.hidden = r.outside-excess, r.hidden+excess
	}
}

// Observe takes in the provider's account of the model's limits, from the
// reply to this ticket's call. A negative number means that it gave none. Call
// it as soon as the reply's headers arrive. It does nothing on a key's ticket.
func (t *Ticket) Observe(h Headroom) {
	if t == nil || t.model == nil {
		return
	}
	l, m := t.limiter, t.model
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	p := t.heard(now, h)
	if l.sharing() && (p.requests.outside > m.provider.requests.outside || p.tokens.outside > m.provider.tokens.outside) {
		// What looks like a stranger may be a replica that we have not heard from.
		l.exchange(&m.window, query{read: true})
		p = t.heard(now, h)
	}
	m.provider = p
	m.wake()
}

// heard returns the model's reports with h taken in.
func (t *Ticket) heard(now time.Duration, h Headroom) provider {
	m := t.model
	p := m.provider
	if t.serial < p.serial {
		return p // a later call has brought newer word
	}
	p.serial = t.serial
	// The provider counted at some instant between the call's start and now.
	// Calls overtake each other, so only what passes both counts is not ours.
	then, ours := t.charge.used.level(), t.limiter.counted(&m.window, now).sum.level()
	p.requests.note(now, h.Limit.RPM, h.Remaining.RPM, m.configured.RPM, max(ours.RPM, then.RPM))
	p.tokens.note(now, h.Limit.TPM, h.Remaining.TPM, m.configured.TPM, max(ours.TPM, then.TPM))
	if h.Remaining.TPM >= 0 && !p.debitsEarly() {
		// If calls under way are not debited yet, they hide as much outside use.
		p.tokens.hidden = max(ours.TPM, then.TPM) - t.charge.used.finished
	}
	if h.Limit.TPM > 0 && h.Remaining.TPM >= 0 {
		p.weigh(h.Limit.TPM-h.Remaining.TPM, t.charge.used)
	}
	return p
}
