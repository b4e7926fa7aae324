package ratelimit

import (
	"context"
	"time"
)

// Request describes a call that wants to start.
type Request struct {
	Model  string
	User   string // fairness is between users
	Batch  bool   // whether it yields to interactive calls
	Tokens int64  // an estimate of input and output together
	Bytes  int64  // the memory that it holds while it waits
	// MaxWait is the longest that it may wait. Zero means that it starts now
	// or not at all.
	MaxWait time.Duration
}

// model is the state of one model's limits.
type model struct {
	window
	configured Limits
	listed     bool // in the latest configuration
	provider   provider
	starts     uint64

	queue      queue
	pace       pace
	pacedUntil time.Duration
	lightUntil time.Duration // how long to keep room for light users
	retryAt    time.Duration // when to ask Redis again, after an unforeseen no
	wakeup     chan struct{} // nil unless dispatch is running
}

func (l *Limiter) model(id string) *model {
	m := l.models[id]
	if m == nil {
		m = &model{
			window:     window{name: redisPrefix + "model:" + id},
			configured: Limits{}.orUnlimited(),
			queue:      queue{flows: map[flowID]*flow{}},
			pace:       newPace(),
		}
		l.models[id] = m
	}
	return m
}

func (m *model) allowance(at time.Duration) (a allowance) {
	a.limit.RPM, a.free.RPM = m.provider.requests.allowance(at, m.configured.RPM)
	a.limit.TPM, a.free.TPM = m.provider.tokens.allowance(at, m.configured.TPM)
	return a
}

// rate returns the limits that costs and the pace are measured by. The floor
// keeps a moment of heavy outside use from running up a debt that outlasts it.
func (l *Limiter) rate(m *model, now time.Duration) Limits {
	a, replicas := m.allowance(now), l.replicas()
	room := a.room(replicas, 0)
	return Limits{RPM: max(room.RPM, a.limit.RPM/replicas/10), TPM: max(room.TPM, a.limit.TPM/replicas/10)}
}

func (m *model) contended(now time.Duration) bool { return m.queue.calls > 0 || now < m.pacedUntil }

// open reports whether a call may skip the queue. With nobody else waiting, the
// pace may delay a call but never refuses it.
func (m *model) open(now, maxWait time.Duration) bool {
	delay := m.pace.next() - now
	return m.queue.calls == 0 && now >= m.pausedUntil && (delay <= 0 || delay > maxWait || !m.contended(now))
}

// wake has the queue looked at again, if there is one.
func (m *model) wake() {
	if m.wakeup == nil {
		return
	}
	select {
	case m.wakeup <- struct{}{}:
	default:
	}
}

// Acquire waits until the call may start, and charges it to the model's
// window. The error is a [*Refusal], or that of ctx; either way nothing is
// charged and the call's place is free.
func (l *Limiter) Acquire(ctx context.Context, req Request) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req.Tokens, req.Bytes = clampTokens(req.Tokens), max(req.Bytes, 0)

	l.mu.Lock()
	m, now := l.model(req.Model), l.now()
	if m.open(now, req.MaxWait) {
		m.pace.waive(now)
		if t := l.start(m, now, &req); t != nil {
			l.mu.Unlock()
			return t, nil
		}
	}
	w := l.enqueue(m, req, after(now, req.MaxWait))
	l.mu.Unlock()

	select {
	case <-w.done:
		return w.ticket, w.err
	case <-ctx.Done():
		l.mu.Lock()
		l.release(w, nil, ctx.Err())
		m.wake()
		l.mu.Unlock()
		w.ticket.Cancel() // it may have been admitted meanwhile
		return nil, ctx.Err()
	}
}

// start admits a call if the window has room, and else returns nil. It may
// release l.mu for a while.
func (l *Limiter) start(m *model, now time.Duration, req *Request) *Ticket {
	a := m.allowance(now)
	c, ok := l.take(&m.window, now, req.Tokens, a)
	if !ok {
		return nil
	}
	m.starts++
	t := &Ticket{
		limiter: l, charge: c, limit: a.limit,
		model: m, flow: flowID{req.User, req.Batch}, serial: m.starts, paced: m.contended(now),
	}
	if t.paced {
		rate := l.rate(m, now)
		m.pace.start(now, req.Tokens, rate)
		m.queue.serve(t.flow, costOf(oneCall(req.Tokens), rate))
	}
	return t
}

func (l *Limiter) endModelCall(t *Ticket, used usage) *window {
	m, now, charged := t.model, l.now(), oneCall(t.charge.tokens)
	diff := used.minus(charged)
	if !m.provider.debitsEarly() {
		diff.finished = used.tokens
	}
	l.correct(&m.window, now, t.charge, diff)
	m.provider.tokens.own(t.charge.tick, diff.tokens)
	if t.paced {
		rate := l.rate(m, now)
		if now >= m.pausedUntil { // else the pace has been set afresh
			m.pace.correct(now, diff, rate)
		}
		m.queue.correct(t.flow, costOf(used, rate)-costOf(charged, rate))
	}
	m.wake()
	return &m.window
}
