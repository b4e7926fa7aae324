package cache

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/maypok86/otter/v2"
)

type memory struct {
	entries  *otter.Cache[string, entry]
	maxEntry int64
}

type entry struct {
	value []byte
	ttl   time.Duration
}

// NewMemory returns a cache of at most maxBytes in this process. When it is
// full, it keeps the entries that are used most.
func NewMemory(maxBytes int64) Cache {
	return &memory{
		maxEntry: min(maxBytes, math.MaxUint32),
		entries: otter.Must(&otter.Options[string, entry]{
			MaximumWeight: uint64(max(maxBytes, 1)),
			Weigher: func(key string, e entry) uint32 {
				return uint32(sizeOf(key, e.value)) // Set keeps to maxEntry
			},
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, entry]) time.Duration { return e.Value.ttl }),
			// Evicting in the caller's goroutine leaves none for Close to wait for.
			Executor: func(work func()) { work() },
		}),
	}
}

func (m *memory) Get(_ context.Context, key string) ([]byte, bool) {
	e, ok := m.entries.GetIfPresent(key)
	return e.value, ok
}

func (m *memory) Set(_ context.Context, key string, value []byte, ttl time.Duration) {
	if ttl <= 0 || sizeOf(key, value) > m.maxEntry {
		m.entries.Invalidate(key)
		return
	}
	m.entries.Set(key, entry{value: bytes.Clone(value), ttl: ttl})
}

func (m *memory) Close() { m.entries.StopAllGoroutines() }
