-- The admit-and-update step for a batch of requests: the twin of `Locked::step` in the memory
-- store. It returns state only; waits and the other figures of an answer are worked out in Rust.
-- `wire.rs` describes the arguments and the reply.
--
-- Numbers are doubles, exact below 2^53. A counter is three of them:
--
--                     time              whole           part
--   buckets           last update       units in use    a further unit's share, out of `period`
--   windows           end of window     current count   previous count
--   sliding log       newest entry      units in use    oldest entry

local call, pack, unpack_values = redis.call, cmsgpack.pack, cmsgpack.unpack
local floor = math.floor

local TOKEN_BUCKET, LEAKY_BUCKET, FIXED_WINDOW, SLIDING_LOG, SLIDING_COUNTER = 0, 1, 2, 3, 4
local MOST_IN_USE = 1999999999999998
local DAY = 86400e6

local now = read_clock(ARGV[1])
local quotas, input = unpack_values(ARGV[2]), unpack_values(ARGV[3])
local second = floor(now / 1e6)
local pages, logs = load_pages(call, second), nil
local reply, replied = {now}, 1

-- The quotient and remainder of a * b / divisor, though the product may not fit a double.
local function mul_div(a, b, divisor)
  local product = a * b
  if product < 2^52 then
    local quotient = floor(product / divisor)
    return quotient, product - quotient * divisor
  end
  local quotient, remainder, rest = 0, 0, b % divisor
  -- Long multiplication in base 64: a divisor has at most 45 bits, so every step is exact.
  for shift = 48, 0, -6 do
    local sum = remainder * 64 + floor(a / 2^shift) % 64 * rest
    quotient, remainder = quotient * 64 + floor(sum / divisor), sum % divisor
  end
  return quotient + a * floor(b / divisor), remainder
end

-- One bucket level less another, but not below empty.
local function subtract(whole, part, less_whole, less_part, period)
  whole, part = whole - less_whole, part - less_part
  if part < 0 then whole, part = whole - 1, part + period end
  if whole < 0 then return 0, 0 end
  return whole, part
end

-- When a month begins, counting months from January 1970.
local function month_start(month)
  local year, since_march = floor((month + 22) / 12), (month + 22) % 12
  return (year * 365 + floor(year / 4) + floor((153 * since_march + 2) / 5) - 671) * DAY
end

local function window_end(period, shift, months)
  if months == 0 then return now + period - (now + shift) % period end
  local month = floor(now / DAY / 30.4375) + 1
  while month_start(month) > now do month = month - 1 end
  return month_start((floor(month / months) + 1) * months)
end

-- Reads a counter and brings it up to now. Also returns the units in use, rounded up; whether it
-- must be saved even if nothing is charged; until when its page is known to last; and its log.
local function read(key, field, quota)
  local kind, period, count = quota[1], quota[2], quota[3]
  local stored = call('HGET', key, field)
  if kind == SLIDING_LOG then
    logs = logs or load_logs(call, now)
    local log = logs.open(key, field, stored, period)
    return log.newest, log.used, log.oldest, log.used, log.changed, log.kept_until, log
  end

  local kept_until, time, whole, part, old_count = 0, 0, 0, 0, count
  if stored then kept_until, time, whole, part, old_count = unpack_values(stored) end
  local changed = old_count ~= count

  if kind == TOKEN_BUCKET or kind == LEAKY_BUCKET then
    if now >= time then
      if stored then
        local drained_whole, drained_part = mul_div(now - time, old_count, period)
        whole, part = subtract(whole, part, drained_whole, drained_part, period)
      end
      time = now
    elseif time - now > period then
      time, changed = now, true
    end
    return time, whole, part, part > 0 and whole + 1 or whole, changed, kept_until
  end

  if now >= time then
    part = kind == SLIDING_COUNTER and now - time < period and whole or 0
    time, whole = window_end(period, quota[6], quota[7]), 0
  elseif time - now > 2 * period then
    time, changed = window_end(period, quota[6], quota[7]), true
  end
  local in_use = whole
  if part > 0 then
    local weighted, rest = mul_div(time - now < period and time - now or period, part, period)
    in_use = whole + (rest > 0 and weighted + 1 or weighted)
  end
  return time, whole, part, in_use, changed, kept_until
end

local function write(key, field, quota, time, whole, part, kept_until, log)
  local kind, period, count = quota[1], quota[2], quota[3]
  local lapses = time + period
  if kind == FIXED_WINDOW then
    lapses = time
  elseif kind == TOKEN_BUCKET or kind == LEAKY_BUCKET then
    lapses = time + (whole * period + part) / count
  end
  local state = log and logs.encode(log) or pack(time, whole, part, count)
  if lapses < kept_until * 1e6 then
    call('HSET', key, field, pack(kept_until) .. state)
  else
    pages.write_and_keep(key, field, state, lapses, period)
  end
end

-- Decides `repeats` identical requests on charges `index` to `last`, and returns how many pass.
-- It reads on the way down, and writes on the way back, when every charge has had its say.
local function decide(index, last, at, repeats, passing)
  local key, quota, field, cost = KEYS[index], quotas[input[at]], input[at + 1], input[at + 2]
  local time, whole, part, in_use, changed, kept_until, log = read(key, field, quota)

  local room = quota[4] - in_use - (cost > 0 and cost or 1)
  if quota[1] == LEAKY_BUCKET then
    local backlog_room = quota[8] - whole - (quota[9] < part and 1 or 0)
    if backlog_room < room then room = backlog_room end
  end
  local fitting = repeats
  if room < 0 then
    fitting = 0
  elseif room < (repeats - 1) * cost then
    fitting = floor(room / cost) + 1
  end

  if fitting < passing and not quota[5] then passing = fitting end
  if index < last then passing = decide(index + 1, last, at + 3, repeats, passing) end

  local taken = (fitting < passing and fitting or passing) * cost
  if taken > 0 and log then
    logs.push(log, taken, now)
    time, part = log.newest, log.oldest
  end
  whole = whole + taken
  if taken > 0 or changed and (log or quota[3] > 0) then
    write(key, field, quota, time, whole, part, kept_until, log)
  end

  reply[replied + 1], reply[replied + 2] = fitting, time
  reply[replied + 3], reply[replied + 4] = whole, part
  replied = replied + 4
  if log then
    replied = replied + 1
    reply[replied] = logs.blocking(log, quota[4] - (cost > 0 and cost or 1))
  end
  return passing
end

-- Adds `units`, or if they are negative gives them back to the charge that the stamp names.
local function adjust(key, quota, field, units, stamp_time, stamp_held)
  local kind, period, count = quota[1], quota[2], quota[3]
  local time, whole, part, in_use, changed, kept_until, log = read(key, field, quota)
  local old_whole, old_part = whole, part
  if units >= 0 then
    units = count > 0 and math.min(units, MOST_IN_USE - in_use) or 0
    if units > 0 and log then logs.push(log, units, now) end
    whole = whole + math.max(units, 0)
  elseif log then
    logs.refund(log, -units, stamp_time)
  elseif kind == TOKEN_BUCKET or kind == LEAKY_BUCKET then
    local drained_whole, drained_part = mul_div(math.max(time - stamp_time, 0), count, period)
    local back_whole, back_part = subtract(stamp_held, 0, drained_whole, drained_part, period)
    if back_whole >= -units then back_whole, back_part = -units, 0 end
    whole, part = subtract(whole, part, back_whole, back_part, period)
  elseif stamp_time == time then
    whole = math.max(whole + units, 0)
  elseif stamp_time == time - period then
    part = math.max(part + units, 0)
  end
  if log then time, whole = log.newest, log.used end
  if (changed or whole ~= old_whole or part ~= old_part) and (log or count > 0) then
    write(key, field, quota, time, whole, part, kept_until, log)
  end
end

local index, at = 1, 1
while input[at] do
  local charges, repeats = input[at], input[at + 1]
  if charges == 0 then
    adjust(KEYS[index], quotas[input[at + 1]], unpack(input, at + 2, at + 5))
    index, at = index + 1, at + 6
  else
    decide(index, index + charges - 1, at + 2, repeats, repeats)
    index, at = index + charges, at + 2 + 3 * charges
  end
end
return pack(reply)
