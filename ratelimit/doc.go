// Package ratelimit shares a provider's limits on requests and tokens among
// the users of a gateway, and enforces the limits of single keys.
//
// # Windows
//
// Use is counted in a sliding minute made of 100 ms slots, so the cost of a
// call depends neither on the limits nor on the traffic. A call is charged an
// estimate when it starts and corrected when it ends: a refund goes back to
// the slot that was charged, and an excess is charged at the end. A provider
// may debit tokens when a call starts or when it ends, so a model's window
// counts them both ways and a call must fit both, until the provider's reports
// show that it debits at the start.
//
// # The queue
//
// A call that does not fit waits. The cost of a call is the larger of its
// shares of the two limits. Each user has a running total of costs, and the
// user with the lowest total goes next (start-time fair queuing). A user who
// was idle rejoins a little below the total of the last user served, so light
// users go first and nobody saves up much credit. Nothing smaller slips past
// the call whose turn it is, so large calls are not starved. Interactive and
// batch calls queue apart; while both wait, batch gets a tenth.
//
// A window that fills in one second is shut for the next fifty-nine, and would
// repeat that every minute. So for a minute after a window was last full,
// starts are paced at just over the limit's own rate. Otherwise a burst that
// fits starts at once. While a user has a long backlog, light users may run
// ahead of the pace, and a few per cent of the tokens are kept free for them.
//
// After every change the queue is played forward against the window, the pace
// and any pause. A call whose start then falls after its deadline is refused
// at once, and told when it would have started. When the queue is over its
// bounds, the user who holds most of it loses their newest call.
//
// # The provider's word
//
// A limit that the provider reports applies where it is lower than the
// configured one. Use that it reports beyond the window's own count is taken
// to be someone else's, and is left free. Each report replaces the last, and
// one that is not renewed fades within a minute.
//
// # Replicas
//
// With Redis, a script checks and charges each window atomically on Redis's
// clock, and pauses are shared. Queues stay local, but one replica at a time
// may claim room for its next call, which the others then leave free. Every
// replica also counts its own calls. When Redis fails, calls stop asking it
// and each replica keeps to an equal share of every limit, and at first of the
// room that was left. A background probe notices Redis's return and writes back
// what it missed or lost.
package ratelimit
