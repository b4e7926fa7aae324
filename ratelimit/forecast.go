package ratelimit

import (
	"sort"
	"time"
)

// forecast plays a window forward, taking estimates at face value.
type forecast struct {
	running   []slot // each holds its own use and that of all before it
	replicas  int64
	heard     lastWord                         // zero while Redis works
	allowance func(at time.Duration) allowance // never falls as at grows
}

func (l *Limiter) forecast(w *window, now time.Duration, a func(time.Duration) allowance) forecast {
	slots := l.counted(w, now).slots
	f := forecast{running: make([]slot, 0, len(slots)+16), replicas: l.replicas(), allowance: a}
	if !l.sharing() {
		f.heard = w.heard
	}
	for _, s := range slots {
		f.add(s.tick, s.usage)
	}
	return f
}

// add appends use that is no older than any before it.
func (f *forecast) add(tick int64, u usage) {
	if n := len(f.running); n > 0 {
		tick, u = max(tick, f.running[n-1].tick), u.plus(f.running[n-1].usage)
	}
	f.running = append(f.running, slot{tick, u})
}

func (f *forecast) fits(at time.Duration, tokens, spare int64) bool {
	var used usage
	if n := len(f.running); n > 0 {
		used = f.running[n-1].usage
		if gone := sort.Search(n, func(i int) bool { return f.running[i].tick+lifeTicks > tickOf(at) }); gone > 0 {
			used = used.minus(f.running[gone-1].usage)
		}
	}
	used.tokens += spare
	return used.admits(tokens, f.heard.narrow(f.allowance(at), at, f.replicas).room(f.replicas, tokens))
}

// firstFit returns the first instant, from the one given, at which a call can
// start and leave some tokens spare.
func (f *forecast) firstFit(from time.Duration, tokens, spare int64) time.Duration {
	if f.fits(from, tokens, spare) {
		return from
	}
	later := func(ticks int) time.Duration { return time.Duration(tickOf(from)+1+int64(ticks)) * tickLength }
	return later(sort.Search(lifeTicks, func(ticks int) bool { return f.fits(later(ticks), tokens, spare) }))
}
