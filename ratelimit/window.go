package ratelimit

import "time"

// window is the sliding minute of one model or key.
type window struct {
	own         tally // this replica's calls
	pausedUntil time.Duration

	// The rest is used only with Redis.
	name      string
	all       tally         // every replica's calls, as last read
	unsent    tally         // the part of own that Redis has not been told
	epoch     int64         // names the copy in Redis that holds own; zero if none does
	pauseSent time.Duration // the pausedUntil that Redis knows of
	wanted    usage         // room to claim for the call at the head of the queue
	heard     lastWord
}

// lastWord is how a window stood when Redis last answered.
type lastWord struct {
	at       time.Duration
	own, all Limits
}

// narrow cuts a, for a minute after Redis fell silent, to this replica's use
// until then and its share of what was left. Others may be over their shares.
func (h lastWord) narrow(a allowance, at time.Duration, replicas int64) allowance {
	if at >= h.at+life {
		return a
	}
	if h.all.RPM > h.own.RPM {
		a.free.RPM = min(a.free.RPM, h.own.RPM+(a.limit.RPM-h.all.RPM)/replicas)
	}
	if h.all.TPM > h.own.TPM {
		a.free.TPM = min(a.free.TPM, h.own.TPM+(a.limit.TPM-h.all.TPM)/replicas)
	}
	return a
}

func (w *window) expire(now time.Duration) {
	w.own.expire(now)
	w.all.expire(now)
	w.unsent.expire(now)
}

// counted returns the calls that count against w's limits at now.
func (l *Limiter) counted(w *window, now time.Duration) *tally {
	w.expire(now)
	if l.sharing() {
		return &w.all
	}
	return &w.own
}

// book records use that needs no permission. Redis learns of it at the next
// exchange.
func (l *Limiter) book(w *window, tick int64, u usage) {
	w.own.add(tick, u)
	if l.redis != nil {
		w.all.add(tick, u)
		w.unsent.add(tick, u)
	}
}

// allowance is how much may be used in a minute.
type allowance struct {
	limit Limits // of all replicas together
	free  Limits // what others leave of the provider's limit
}

// room returns what the counted calls may add up to, when they are those of
// one of so many replicas. A call that is larger than a share may run alone.
func (a allowance) room(replicas, tokens int64) Limits {
	return Limits{
		RPM: min(a.free.RPM, max(a.limit.RPM/replicas, 1)),
		TPM: min(a.free.TPM, max(a.limit.TPM/replicas, min(tokens, a.limit.TPM))),
	}
}

// charge is a call's place in a window.
type charge struct {
	tick   int64
	tokens int64
	used   usage // the window's sum just after it
	room   Limits
}

// take charges w for one call if it fits. It may release l.mu for a while.
func (l *Limiter) take(w *window, now time.Duration, tokens int64, a allowance) (charge, bool) {
	if l.sharing() {
		room := a.room(1, tokens)
		if r, ok := l.exchange(w, query{call: oneCall(tokens), room: room}); ok {
			return charge{tick: r.tick, tokens: tokens, used: r.sum, room: room}, r.verdict == granted
		}
		now = l.now()
	}
	w.expire(now)
	replicas := l.replicas()
	room := w.heard.narrow(a, now, replicas).room(replicas, tokens)
	if now < w.pausedUntil || !w.own.sum.admits(tokens, room) {
		return charge{}, false
	}
	l.book(w, tickOf(now), oneCall(tokens))
	return charge{tick: tickOf(now), tokens: tokens, used: w.own.sum, room: room}, true
}

// correct applies the difference between what a call used and its charge.
func (l *Limiter) correct(w *window, now time.Duration, c charge, diff usage) {
	if refund := (usage{requests: diff.requests, tokens: min(diff.tokens, 0)}); refund != (usage{}) {
		l.book(w, c.tick, refund)
	}
	if late := (usage{tokens: max(diff.tokens, 0), finished: diff.finished}); late != (usage{}) {
		l.book(w, tickOf(now), late)
	}
	w.expire(now)
}
