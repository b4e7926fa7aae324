package ratelimit

import "time"

// enqueue puts a call in m's queue. It may come back refused already.
func (l *Limiter) enqueue(m *model, req Request, deadline time.Duration) *waiter {
	l.arrivals++
	w := &waiter{Request: req, model: m, arrival: l.arrivals, deadline: deadline, queued: true, done: make(chan struct{})}
	now := l.now()
	m.queue.push(w, l.rate(m, now))
	l.waiting = l.waiting.plus(1, w.Bytes)
	l.holders[w.User] = l.holders[w.User].plus(1, w.Bytes)

	l.review(m, now)
	l.enforceBounds(w, now)
	if m.wakeup != nil {
		m.wake()
	} else if m.queue.calls > 0 {
		m.wakeup = make(chan struct{}, 1)
		l.workers.Go(func() { l.dispatch(m) })
	}
	return w
}

// release takes a call out of the queue with its outcome. It reports false if
// the call had left already.
func (l *Limiter) release(w *waiter, t *Ticket, err error) bool {
	if !w.queued {
		return false
	}
	w.queued, w.ticket, w.err = false, t, err
	w.model.queue.remove(w)
	l.waiting = l.waiting.plus(-1, -w.Bytes)
	if l.holders[w.User] = l.holders[w.User].plus(-1, -w.Bytes); l.holders[w.User].calls == 0 {
		delete(l.holders, w.User)
	}
	close(w.done)
	return true
}

// review plays m's queue forward, refuses the calls that cannot start in time,
// and returns the next to start, if any is left.
func (l *Limiter) review(m *model, now time.Duration) (next *waiter) {
	f := l.forecast(&m.window, now, m.allowance)
	limit, rate, pace := m.allowance(now).limit, l.rate(m, now), m.pace
	earliest := max(now, m.pausedUntil, m.retryAt)
	closed := l.closing.Err() != nil

	var refused []*waiter
	m.queue.walk(rate, func(w *waiter, light bool) bool {
		if w.Tokens > limit.TPM {
			w.err, refused = &Refusal{Cause: TooLarge}, append(refused, w)
			return false
		}
		w.light = light
		due, spare := m.terms(w, now, pace, limit)
		w.start = f.firstFit(max(earliest, due), w.Tokens, spare)
		if m.queue.calls == 1 && w.start > w.deadline {
			w.start = f.firstFit(earliest, w.Tokens, 0) // a call that waits alone is refused only for lack of room
		}
		late := w.start > max(w.deadline, now)
		if late || next == nil && w.start > max(now, due) {
			// Demand has met the limit. Whoever is turned away comes back when
			// the window opens, so the pace must outlast that.
			m.pacedUntil = max(m.pacedUntil, min(w.start, now+life)+life)
		}
		if late || closed {
			w.err, refused = refusal(Busy, w.start-now), append(refused, w)
			return false
		}
		if next == nil {
			next = w
		}
		earliest = w.start
		pace.start(w.start, w.Tokens, rate)
		f.add(tickOf(w.start), oneCall(w.Tokens))
		return true
	})
	for _, w := range refused {
		l.release(w, nil, w.err)
	}
	m.wanted = usage{}
	if next != nil {
		m.wanted = oneCall(next.Tokens)
	}
	return next
}

// terms returns when the pace lets w start, and how many tokens it must leave.
func (m *model) terms(w *waiter, now time.Duration, p pace, limit Limits) (due time.Duration, spare int64) {
	if w.light {
		return p.next() - overdraft, 0
	}
	part := steadySpare
	if now < m.lightUntil {
		part = lightSpare
	} else if m.provider.debitsEarly() {
		part = earlySpare
	}
	return p.next(), min(int64(part*float64(limit.TPM)), limit.TPM-w.Tokens)
}

// dispatch starts m's waiting calls as their turns come, until none is left.
// Waiters need no timers: each is forecast to start by its deadline, and the
// forecast is made again whenever the first of them is due.
func (l *Limiter) dispatch(m *model) {
	timer := time.NewTimer(life)
	defer timer.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for wakeup := m.wakeup; ; {
		now := l.now()
		w := l.review(m, now)
		if w == nil {
			m.wakeup = nil
			return
		}
		if w.start <= now {
			l.admit(w, now)
			continue
		}
		timer.Reset(min(w.start-now, time.Second)) // the number of replicas changes unannounced
		l.mu.Unlock()
		select {
		case <-timer.C:
		case <-wakeup:
		case <-l.closing.Done():
		}
		l.mu.Lock()
	}
}

// admit starts a call whose turn has come. It may release l.mu for a while.
func (l *Limiter) admit(w *waiter, now time.Duration) {
	if w.light {
		w.model.lightUntil = now + life
	}
	t := l.start(w.model, now, &w.Request)
	if t == nil {
		w.model.retryAt = l.now() + tickLength
	} else if !l.release(w, t, nil) {
		l.endModelCall(t, usage{}) // it left while Redis was asked
	}
}

// enforceBounds makes room for a new call at the expense of whoever holds most
// of the queue, which may be the call's own user.
func (l *Limiter) enforceBounds(newcomer *waiter, now time.Duration) {
	for newcomer.queued {
		var size func(load) int64
		switch {
		case l.bounds.Bytes > 0 && l.waiting.bytes > l.bounds.Bytes:
			size = func(held load) int64 { return held.bytes }
		case l.bounds.Calls > 0 && l.waiting.calls > l.bounds.Calls:
			size = func(held load) int64 { return int64(held.calls) }
		default:
			return
		}
		hog := newcomer.User
		for user, held := range l.holders {
			if size(held) > size(l.holders[hog]) {
				hog = user
			}
		}
		w := l.newestOf(hog)
		l.release(w, nil, refusal(QueueFull, w.start-now))
		w.model.wake()
	}
}

// newestOf returns the latest call of a user who has some waiting.
func (l *Limiter) newestOf(user string) (newest *waiter) {
	for _, m := range l.models {
		for _, batch := range []bool{false, true} {
			f := m.queue.flows[flowID{user, batch}]
			if f == nil || len(f.waiters) == 0 {
				continue
			}
			if w := f.waiters[len(f.waiters)-1]; newest == nil || w.arrival > newest.arrival {
				newest = w
			}
		}
	}
	return newest
}
