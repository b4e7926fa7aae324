package cache

import (
	"time"

	"github.com/redis/go-redis/v9"
)

// NewPatientRedis is NewRedis for tests in which a slow machine must not look
// like a failing Redis.
func NewPatientRedis(client redis.UniversalClient, prefix string, maxBytes int64) Cache {
	return newShared(client, prefix, maxBytes, time.Minute)
}
