//go:build unix

package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/tiergate/internal/sim"
)

// A balancer is as plain as they come: it learns of a replica's state from /readyz alone, and never retries a call.
type balancer struct {
	checks sync.WaitGroup

	mu    sync.Mutex
	ready []*replica
}

// add checks a replica until it exits.
func (b *balancer) add(ctx context.Context, r *replica) {
	b.checks.Go(func() {
		for ; ctx.Err() == nil && !r.Exited(); time.Sleep(100 * time.Millisecond) {
			b.set(r, r.ready())
		}
		b.set(r, false)
	})
}

func (b *balancer) set(r *replica, ready bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ready = slices.DeleteFunc(b.ready, func(other *replica) bool { return other == r })
	if ready {
		b.ready = append(b.ready, r)
	}
}

func (b *balancer) choices() []*replica {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.ready)
}

// pick returns a replica that was ready when last checked, or else the fallback.
func (b *balancer) pick(n int, fallback *replica) *replica {
	if ready := b.choices(); len(ready) > 0 {
		return ready[n%len(ready)]
	}
	return fallback
}

func TestRollingRestartDropsNoStream(t *testing.T) {
	t.Parallel()
	s := newCluster(t, sim.Options{Pace: 20 * time.Millisecond})
	s.configure(openPolicy + roomy + "shutdown_delay: 3s\n")
	old := s.startThree()
	var lb balancer
	t.Cleanup(lb.checks.Wait)
	for _, r := range old {
		lb.add(t.Context(), r)
	}
	eventually(t, "all are in service", func() bool { return len(lb.choices()) == 3 })
	l := s.startLoad(24, 50_000, func(n int) *call { return lb.pick(n/12, old[0]).send(mixed(n)) })

	var calls []*call
	var fresh *replica
	for _, r := range old {
		s.awaitMore(l, 48)
		release := r.hold(sim.Responses) // one that outlasts the listener
		r.Signal(syscall.SIGTERM)
		eventually(t, "the listener is closed", func() bool { return !r.listening() })
		calls = append(calls, release())
		expect(t, "exit status", r.Wait(), 0)
		fresh = s.start()
		lb.add(t.Context(), fresh)
		eventually(t, "the new replica is in service", func() bool { return slices.Contains(lb.choices(), fresh) })
	}
	s.awaitMore(l, 48)
	calls = append(calls, l.stop()...)

	expect(t, "calls", tally(calls), fmt.Sprintf("map[finished:%d]", len(calls)))
	expect(t, "exact rows", fresh.reconcile(calls, nil).exact, len(calls))
	t.Logf("%d calls", len(calls))
}
