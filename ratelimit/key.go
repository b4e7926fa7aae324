package ratelimit

import (
	"context"
	"math"
	"time"

	"golang.org/x/time/rate"
)

// key is the state of one key's limits.
type key struct {
	window
	bucket   *rate.Limiter // paces requests when there is no Redis
	lastUsed time.Duration
}

func (l *Limiter) key(id string, now time.Duration) *key {
	k := l.keys[id]
	if k == nil {
		k = &key{window: window{name: redisPrefix + "key:" + id}}
		l.keys[id] = k
	}
	k.lastUsed = now
	return k
}

// AcquireKey charges one request and an estimate of its tokens to a key's own
// limits. It never waits for room: the error is a [*Refusal], or that of ctx.
//
// Tokens are counted in a sliding minute. So are requests with Redis; without
// it they come from a bucket that holds a minute's worth and refills evenly.
func (l *Limiter) AcquireKey(ctx context.Context, id string, limits Limits, tokens int64) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	limits, tokens = limits.orUnlimited(), clampTokens(tokens)
	if limits == (Limits{unlimited, unlimited}) {
		return &Ticket{}, nil
	}
	if tokens > limits.TPM {
		return nil, &Refusal{Cause: TooLarge}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	k := l.key(id, now)
	a := allowance{limit: limits, free: limits}

	var bucketWait time.Duration
	var inBucket float64
	bucketed := l.redis == nil && limits.RPM < unlimited
	if bucketed {
		inBucket = k.fillBucket(l.born.Add(now), a.room(l.replicas(), 0).RPM)
		bucketWait = time.Duration(math.Ceil(max(1-inBucket, 0) / float64(k.bucket.Limit()) * float64(time.Second)))
		a.limit.RPM, a.free.RPM = unlimited, unlimited
	}
	if bucketWait == 0 {
		if c, ok := l.take(&k.window, now, tokens, a); ok {
			if bucketed {
				k.bucket.AllowN(l.born.Add(now), 1)
				c.room.RPM, c.used.requests = int64(inBucket), 1
			}
			return &Ticket{limiter: l, charge: c, limit: limits, keyID: id}, nil
		}
	}
	f := l.forecast(&k.window, now, func(time.Duration) allowance { return a })
	return nil, refusal(Busy, f.firstFit(now+bucketWait, tokens, 0)-now)
}

// fillBucket makes the bucket match rpm and returns the requests in it.
func (k *key) fillBucket(now time.Time, rpm int64) float64 {
	perSecond, burst := rate.Limit(rpm)/60, int(min(rpm, math.MaxInt))
	if k.bucket == nil {
		k.bucket = rate.NewLimiter(perSecond, burst)
	} else if k.bucket.Limit() != perSecond {
		k.bucket.SetLimitAt(now, perSecond)
		k.bucket.SetBurstAt(now, burst)
	}
	// Without the allowance for rounding, a call that came back on time could
	// find 0.999999999999 of a request.
	return k.bucket.TokensAt(now) + 1e-12
}

func (l *Limiter) endKeyCall(t *Ticket, used usage) *window {
	now := l.now()
	k := l.key(t.keyID, now) // a long call can outlive its key's state
	l.correct(&k.window, now, t.charge, used.minus(oneCall(t.charge.tokens)))
	if used.requests == 0 && k.bucket != nil {
		// A reservation that is due cannot be cancelled, but it can be offset.
		k.bucket.AllowN(l.born.Add(now), -1)
	}
	return &k.window
}
