package cache

import (
	"context"
	_ "embed"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisTimeout  = 500 * time.Millisecond
	probeInterval = time.Second
)

//go:embed set.lua
var setScript string

type shared struct {
	client   redis.UniversalClient
	set      *redis.Script
	prefix   string
	maxBytes int64
	timeout  time.Duration

	off     atomic.Bool // from a failure until Redis answers again
	stop    context.CancelFunc
	watcher sync.WaitGroup
}

// NewRedis returns a cache of at most maxBytes that is shared by all who use
// the same Redis and prefix. When it is full, it drops the entries that would
// expire first. After a failure it is off, and costs no time, until Redis
// answers a probe in the background.
//
// The client should have ContextTimeoutEnabled and no retries; the cache does
// not close it.
func NewRedis(client redis.UniversalClient, prefix string, maxBytes int64) Cache {
	return newShared(client, prefix, maxBytes, redisTimeout)
}

func newShared(client redis.UniversalClient, prefix string, maxBytes int64, timeout time.Duration) *shared {
	// The braces keep all of the script's keys on one node of a cluster.
	s := &shared{client: client, set: redis.NewScript(setScript), prefix: prefix + "{cache}:", maxBytes: maxBytes, timeout: timeout}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.watcher.Go(func() { s.watch(ctx) })
	return s
}

func (s *shared) Get(ctx context.Context, key string) (value []byte, ok bool) {
	ok = s.try(ctx, func(ctx context.Context) (err error) {
		value, err = s.client.Get(ctx, s.prefix+"value:"+key).Bytes()
		return err
	})
	return value, ok
}

func (s *shared) Set(ctx context.Context, key string, value []byte, ttl time.Duration) {
	size, millis := sizeOf(key, value), max(ttl.Milliseconds(), 1)
	if ttl <= 0 || size > s.maxBytes {
		value, size = nil, 0
	}
	s.try(ctx, func(ctx context.Context) error {
		keys := []string{s.prefix + "value:" + key, s.prefix + "expiries", s.prefix + "sizes"}
		return s.set.Run(ctx, s.client, keys, value, size, millis, s.maxBytes).Err()
	})
}

// try runs a command unless the cache is off, and reports whether it succeeded.
func (s *shared) try(ctx context.Context, command func(context.Context) error) bool {
	if s.off.Load() || ctx.Err() != nil {
		return false
	}
	// The caller's own deadline says nothing about Redis, so it does not apply.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	err := command(ctx)
	if _, answered := errors.AsType[redis.Error](err); err != nil && !answered {
		s.off.Store(true)
	}
	return err == nil
}

// watch turns the cache back on when Redis answers.
func (s *shared) watch(ctx context.Context) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if s.off.Load() && s.answers(ctx) {
				s.off.Store(false)
			}
		}
	}
}

func (s *shared) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.client.Ping(ctx).Err() == nil
}

func (s *shared) Close() {
	s.stop()
	s.watcher.Wait()
}
