-- One sliding window, kept in the hash KEYS[1] on Redis's clock.
--
-- A field named by a number is the slot of that tick. It and `sum` hold
-- "requests tokens finished". `epoch` names this copy of the window, `tick` is
-- when it was last expired, `pause` is when a pause ends, and `claim` is
-- "replica until requests tokens".
--
-- Returns the verdict, the epoch, the milliseconds of pause left, the sum, and
-- then, if asked or on a denial, each slot with its age, oldest first.
local NOTED, GRANTED, DENIED, LOST = 0, 1, 2, 3
local CLAIM_MS = 2500 -- replicas renew a claim every second

local key = KEYS[1]
local tick_ms, life = tonumber(ARGV[1]), tonumber(ARGV[2])
local known_epoch, replica = tonumber(ARGV[3]), ARGV[4]
local pause_ms, read = tonumber(ARGV[5]), ARGV[6] == '1'
local requests, tokens = tonumber(ARGV[7]), tonumber(ARGV[8])
local rpm, tpm = tonumber(ARGV[9]), tonumber(ARGV[10])
local wanted_requests, wanted_tokens = tonumber(ARGV[11]), tonumber(ARGV[12])
local FIRST_NEWS = 13 -- from here: age in ticks, requests, tokens, finished

local function int(n) return string.format('%.0f', n) end
local function encode(r, t, f) return string.format('%.0f %.0f %.0f', r, t, f) end
local function decode(text)
  if not text then return 0, 0, 0 end
  local r, t, f = string.match(text, '(%S+) (%S+) (%S+)')
  return tonumber(r), tonumber(t), tonumber(f)
end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local tick = math.floor(now / tick_ms)

local state = redis.call('HMGET', key, 'epoch', 'tick', 'sum', 'pause', 'claim')
if not state[1] or math.abs(tick - state[2]) > life then -- new, or the clock jumped
  state = {clock[1] * 1000000 + clock[2], tick}
  if redis.call('EXISTS', key) == 1 then redis.call('DEL', key) end
end
local epoch, last_tick = tonumber(state[1]), tonumber(state[2])
local sum_r, sum_t, sum_f = decode(state[3])
local paused_until, claim = math.max(tonumber(state[4] or 0), now + pause_ms), state[5] or ''
tick = math.max(tick, last_tick)

-- slots returns the names and values of the slots from one tick to another.
local function slots(from, to)
  local names = {}
  for t = from, to do names[#names + 1] = int(t) end
  return names, redis.call('HMGET', key, unpack(names))
end

local function add(at, r, t, f)
  local name = int(at)
  local old_r, old_t, old_f = decode(redis.call('HGET', key, name))
  redis.call('HSET', key, name, encode(old_r + r, old_t + t, old_f + f))
  sum_r, sum_t, sum_f = sum_r + r, sum_t + t, sum_f + f
end

local function finish(verdict)
  redis.call('HSET', key, 'epoch', int(epoch), 'tick', int(tick), 'sum', encode(sum_r, sum_t, sum_f),
    'pause', int(pause_ms > 0 and paused_until or state[4] or 0), 'claim', claim)
  redis.call('PEXPIRE', key, life * tick_ms)
  return {verdict, epoch, paused_until - now, sum_r, sum_t, sum_f}
end

if tick > last_tick then
  local names, values = slots(last_tick - life + 1, tick - life)
  for i, value in ipairs(values) do
    if value then
      local r, t, f = decode(value)
      sum_r, sum_t, sum_f = sum_r - r, sum_t - t, sum_f - f
      redis.call('HDEL', key, names[i])
    end
  end
end

if known_epoch ~= 0 and known_epoch ~= epoch then return finish(LOST) end

for i = FIRST_NEWS, #ARGV, 4 do
  local age = tonumber(ARGV[i])
  if age < life then add(tick - age, tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]), tonumber(ARGV[i + 3])) end
end

local claimant, claim_until, claim_r, claim_t = string.match(claim, '(%S+) (%S+) (%S+) (%S+)')
if not claimant or claimant == replica or tonumber(claim_until) <= now then
  claim, claim_r, claim_t = '', 0, 0
end

local verdict = NOTED
if requests > 0 then
  verdict = DENIED
  if paused_until <= now and math.max(sum_r, 0) + claim_r < rpm
      and math.max(sum_t, sum_f, 0) + claim_t + tokens <= tpm then
    verdict = GRANTED
    add(tick, requests, tokens, 0)
  end
end

-- A replica that was just served lets another claim first.
if claim == '' and wanted_requests > 0 and verdict ~= GRANTED then
  claim = string.format('%s %.0f %.0f %.0f', replica, now + CLAIM_MS, wanted_requests, wanted_tokens)
end

local result = finish(verdict)
if (read or verdict == DENIED) and redis.call('HLEN', key) > 5 then
  local _, values = slots(tick - life + 1, tick)
  for i, value in ipairs(values) do
    if value then
      local n = #result
      result[n + 1] = life - i
      result[n + 2], result[n + 3], result[n + 4] = decode(value)
    end
  end
end
return result
