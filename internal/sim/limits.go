package sim

import (
	"net/http"
	"strconv"
	"sync"
	"time"
)

// SetLimits changes a model's limits. What it has used in the last minute still counts.
func (s *Server) SetLimits(model string, limits Limits) {
	s.meters.with(model, func(m *meter) { m.limits = limits })
}

// Consume uses up part of a model's limits now, as another client of the same team would.
func (s *Server) Consume(model string, requests, tokens int64) {
	s.meters.with(model, func(m *meter) {
		m.requests.add(requests)
		m.tokens.add(tokens)
	})
}

type meters struct {
	mu      sync.Mutex
	byModel map[string]*meter
}

type meter struct {
	limits           Limits
	requests, tokens window
}

func newMeters(opts Options) *meters {
	ms := &meters{byModel: map[string]*meter{}}
	for _, model := range opts.Models {
		limits, set := opts.Limits[model.ID]
		if !set && !opts.NoLimits {
			limits = model.Limits
		}
		ms.byModel[model.ID] = &meter{limits: limits}
	}
	return ms
}

// with runs f on a known model's meter, brought up to date.
func (ms *meters) with(model string, f func(*meter)) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byModel[model]; m != nil {
		m.requests.expire()
		m.tokens.expire()
		f(m)
	}
}

// admit counts one request, if it and its input fit. Its tokens are counted separately.
func (ms *meters) admit(model string, input int64) (failed *refusal) {
	ms.with(model, func(m *meter) {
		wait := max(m.requests.wait(1, m.limits.RPM), m.tokens.wait(input, m.limits.TPM))
		if wait == 0 {
			m.requests.add(1)
			return
		}
		failed = &refusal{
			status: http.StatusTooManyRequests, code: "rate_limit_exceeded", retryAfter: wait,
			message: "Rate limit exceeded for model '" + model + "'.",
		}
	})
	return failed
}

// describe sets the x-ratelimit headers.
func (ms *meters) describe(model string, h http.Header) {
	set := func(unit string, limit, used int64) {
		if limit > 0 {
			h.Set("X-Ratelimit-Limit-"+unit, strconv.FormatInt(limit, 10))
			h.Set("X-Ratelimit-Remaining-"+unit, strconv.FormatInt(max(0, limit-used), 10))
		}
	}
	ms.with(model, func(m *meter) {
		set("Requests", m.limits.RPM, m.requests.sum)
		set("Tokens", m.limits.TPM, m.tokens.sum)
	})
}

// window is an exact sliding minute.
type window struct {
	debits []debit // oldest first
	sum    int64
}

type debit struct {
	until  time.Time
	amount int64
}

func (w *window) add(amount int64) {
	if amount > 0 {
		w.debits = append(w.debits, debit{time.Now().Add(time.Minute), amount})
		w.sum += amount
	}
}

func (w *window) expire() {
	for now := time.Now(); len(w.debits) > 0 && !w.debits[0].until.After(now); w.debits = w.debits[1:] {
		w.sum -= w.debits[0].amount
	}
}

// wait returns how long until amount fits under limit: zero if it does now, a minute if it never will.
func (w *window) wait(amount, limit int64) time.Duration {
	excess := w.sum + amount - limit
	if limit == 0 || excess <= 0 {
		return 0
	}
	for _, d := range w.debits {
		if excess -= d.amount; excess <= 0 {
			return max(time.Until(d.until), 1)
		}
	}
	return time.Minute
}
