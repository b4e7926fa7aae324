// Package cache keeps bytes for a while, in memory or in Redis.
//
// A cache is best effort: a value may be dropped at any time, and a failure is
// a quick miss. Nothing that matters should live only here.
package cache

import (
	"context"
	"time"
)

// Cache maps keys to bytes with a lifetime. It is safe for concurrent use.
type Cache interface {
	// Get returns the value of key, which the caller must not change.
	Get(ctx context.Context, key string) ([]byte, bool)
	// Set stores a copy of value for ttl, in place of any earlier value. If ttl
	// is not positive, or the value is too large for the cache, the key is only
	// removed.
	Set(ctx context.Context, key string, value []byte, ttl time.Duration)
	// Close stops the cache's background work. It must not be used afterwards.
	Close()
}

// entryOverhead is charged for each entry beside its key and value, so that a
// bound in bytes also bounds the number of tiny entries.
const entryOverhead = 128

func sizeOf(key string, value []byte) int64 { return int64(len(key)+len(value)) + entryOverhead }
