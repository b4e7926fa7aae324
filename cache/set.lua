-- Stores one value and keeps the cache within its bound. A size of zero only
-- removes the old value.
--
-- `expiries` orders the values' keys by when they expire. `sizes` has the size
-- of each, and their sum under "total".
local key, expiries, sizes = KEYS[1], KEYS[2], KEYS[3]
local value, size, ttl, max_bytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local SWEEP = 16 -- expired entries to forget with each new one

local function int(n) return string.format('%.0f', n) end

local total = tonumber(redis.call('HGET', sizes, 'total') or 0)
local function drop(name)
  total = math.max(total - (redis.call('HGET', sizes, name) or 0), 0)
  redis.call('UNLINK', name)
  redis.call('ZREM', expiries, name)
  redis.call('HDEL', sizes, name)
end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

drop(key)
for _, name in ipairs(redis.call('ZRANGEBYSCORE', expiries, '-inf', int(now), 'LIMIT', 0, SWEEP)) do drop(name) end
while total + size > max_bytes and total > 0 do
  local first = redis.call('ZRANGE', expiries, 0, 0)[1]
  if first then
    drop(first)
  else -- Redis itself has evicted the order
    redis.call('UNLINK', sizes)
    total = 0
  end
end

if size > 0 then
  redis.call('SET', key, value, 'PX', int(ttl))
  redis.call('ZADD', expiries, int(now + ttl), key)
  redis.call('HSET', sizes, key, int(size))
end
redis.call('HSET', sizes, 'total', int(total + size))
for _, index in ipairs({expiries, sizes}) do
  if redis.call('PTTL', index) < ttl then redis.call('PEXPIRE', index, int(ttl)) end
end
return 1
