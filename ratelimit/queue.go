package ratelimit

import (
	"container/heap"
	"math"
	"slices"
	"time"
)

const (
	// batchShare is what batch calls earn for each unit of interactive cost.
	batchShare = 1.0 / 9
	// batchDeposit is the most that a batch call must have earned before it
	// goes. It owes the rest, so that a large one is not put off for ever.
	batchDeposit = 0.05

	// idleCredit is the most that a user can save up by asking for less than
	// others get. A user with more than this waiting, in heavyCalls or more, is heavy.
	idleCredit = 0.15
	heavyCalls = 4
	// refundSlack keeps the refund of an estimate from making a user light.
	refundSlack = 0.02
)

// costOf returns the larger of a call's shares of the two limits.
func costOf(u usage, rate Limits) float64 {
	return max(minutesOf(u.requests, rate.RPM), minutesOf(u.tokens, rate.TPM))
}

// waiter is a call in the queue.
type waiter struct {
	Request
	model    *model
	arrival  uint64
	deadline time.Duration
	start    time.Duration // as last forecast
	light    bool          // as last forecast

	queued bool
	done   chan struct{} // closed once ticket or err is set
	ticket *Ticket
	err    error
}

// load is an amount of waiting calls.
type load struct {
	calls int
	bytes int64
}

func (l load) plus(calls int, bytes int64) load { return load{l.calls + calls, l.bytes + bytes} }

type flowID struct {
	user  string
	batch bool
}

func (id flowID) lane() int {
	if id.batch {
		return batchLane
	}
	return interactiveLane
}

const (
	interactiveLane = iota
	batchLane
)

// flow is one user's calls of one priority.
type flow struct {
	served  float64 // the running total of costs
	waiters []*waiter
}

// heavy reports whether f has a long backlog, which a few large calls are not.
func (f *flow) heavy(rate Limits) bool {
	var backlog float64
	for i, w := range f.waiters {
		if backlog += costOf(oneCall(w.Tokens), rate); backlog > idleCredit && i+1 >= heavyCalls {
			return true
		}
	}
	return false
}

// queue holds a model's waiting calls and who has been served how much.
type queue struct {
	load
	flows        map[flowID]*flow
	level        [2]float64 // by lane: the total at which the last call was served
	batchWaiting int
	batchCredit  float64
}

// flow returns id's flow, brought up to the level if it was idle.
func (q *queue) flow(id flowID) *flow {
	f := q.flows[id]
	if f == nil {
		f = &flow{served: math.Inf(-1)}
		q.flows[id] = f
	}
	if len(f.waiters) == 0 {
		f.served = max(f.served, q.level[id.lane()]-idleCredit)
	}
	return f
}

func (q *queue) push(w *waiter, rate Limits) {
	id := flowID{w.User, w.Batch}
	f := q.flow(id)
	if f.waiters = append(f.waiters, w); f.heavy(rate) {
		f.served = max(f.served, q.level[id.lane()]) // credit is for those who ask for little
	}
	q.load = q.plus(1, w.Bytes)
	if w.Batch {
		q.batchWaiting++
	}
}

func (q *queue) remove(w *waiter) {
	f := q.flows[flowID{w.User, w.Batch}]
	f.waiters = slices.DeleteFunc(f.waiters, func(other *waiter) bool { return other == w })
	q.load = q.plus(-1, -w.Bytes)
	if w.Batch {
		q.batchWaiting--
	}
}

// serve accounts for a call that starts. It is still in the queue, if it waited.
func (q *queue) serve(id flowID, cost float64) {
	f := q.flow(id)
	q.level[id.lane()] = max(q.level[id.lane()], f.served)
	f.served += cost
	interactiveWaiting := q.calls > q.batchWaiting
	q.batchCredit = creditAfter(q.batchCredit, id.batch, cost, interactiveWaiting && q.batchWaiting > 0)
}

// creditAfter returns the batch lane's credit after a call is served. Credit is
// earned and spent only while both lanes wait; a debt is worked off at any time.
func creditAfter(credit float64, batch bool, cost float64, bothWait bool) float64 {
	switch {
	case batch && bothWait:
		return credit - cost
	case batch:
		return min(credit, 0)
	case bothWait:
		return credit + cost*batchShare
	default:
		return min(credit+cost*batchShare, 0)
	}
}

func (q *queue) correct(id flowID, cost float64) { q.flow(id).served += cost }

// forget drops the idle flows that owe nothing, or all idle flows.
func (q *queue) forget(all bool) {
	for id, f := range q.flows {
		if len(f.waiters) == 0 && (all || f.served <= q.level[id.lane()]-idleCredit) {
			delete(q.flows, id)
		}
	}
	if all {
		q.batchCredit = 0
	}
}

// walk offers the waiting calls to visit in the order in which they would be
// served. A call is light if its user has credit left while a heavy user waits.
// One for which visit returns false costs its user nothing. Neither walk nor
// visit may change the queue.
func (q *queue) walk(rate Limits, visit func(w *waiter, light bool) bool) {
	var lanes [2]turns
	var heavyWaits bool
	for id, f := range q.flows {
		if len(f.waiters) > 0 {
			t := &turn{flow: *f, heavy: f.heavy(rate)}
			lanes[id.lane()], heavyWaits = append(lanes[id.lane()], t), heavyWaits || t.heavy
		}
	}
	interactive, batch := &lanes[interactiveLane], &lanes[batchLane]
	heap.Init(interactive)
	heap.Init(batch)
	cost := func(lane *turns) float64 { return costOf(oneCall((*lane)[0].waiters[0].Tokens), rate) }

	for credit := q.batchCredit; len(*interactive)+len(*batch) > 0; {
		lane, bothWait := interactive, len(*interactive) > 0 && len(*batch) > 0
		if len(*interactive) == 0 || bothWait && credit >= min(cost(batch), batchDeposit) {
			lane = batch
		}
		f := (*lane)[0]
		hasCredit := lane == interactive && f.served < q.level[interactiveLane]-refundSlack
		if visit(f.waiters[0], hasCredit && !f.heavy && heavyWaits) {
			f.served += cost(lane)
			credit = creditAfter(credit, lane == batch, cost(lane), bothWait)
		}
		if f.waiters = f.waiters[1:]; len(f.waiters) == 0 {
			heap.Pop(lane)
		} else {
			heap.Fix(lane, 0)
		}
	}
}

// turns is a heap of flows, with the one whose turn it is on top.
type turns []*turn

type turn struct {
	flow
	heavy bool
}

func (t *turns) Len() int      { return len(*t) }
func (t *turns) Swap(i, j int) { (*t)[i], (*t)[j] = (*t)[j], (*t)[i] }
func (t *turns) Push(any)      { panic("ratelimit: turns only shrink") }

func (t *turns) Less(i, j int) bool {
	a, b := (*t)[i], (*t)[j]
	return a.served < b.served || a.served == b.served && a.waiters[0].arrival < b.waiters[0].arrival
}

func (t *turns) Pop() any {
	*t = (*t)[:len(*t)-1]
	return nil
}
