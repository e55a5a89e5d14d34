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
--
-- A function call costs Redis a tenth of a microsecond, so `step` does the usual work itself.

local KEYS, call, pack, unpack_values = KEYS, redis.call, cmsgpack.pack, cmsgpack.unpack
local unpack = unpack

local now = read_clock(ARGV[1])
local all_terms, terms_of, fields = unpack_values(ARGV[2])
local reply, replied = {pack(now)}, 1
local keep, logs

-- Decides the identical requests whose charges start at `index`. It reads on the way down, and
-- writes on the way back, when every charge has had its say. Returns where the next request
-- starts, and how many passed.
local function step(index, passing)
  local key, field, terms = KEYS[index], fields[index], all_terms[terms_of[index]]
  local kind, period, count, cost, most_in_use, repeats, enforced, more = unpack(terms, 1, 8)

  -- A limit of 0 leaves the counter alone: at such a rate it would never lapse.
  local stored = count > 0 and call('HGET', key, field)
  local kept_until, time, whole, part, extra
  if stored then
    kept_until, time, whole, part, extra = unpack_values(stored)
  else
    kept_until, time, whole, part, extra = 0, now, 0, 0, count
  end

  -- `extra` is the count that was in force, or a log's entries.
  local changed, room = extra ~= count
  if kind == 'bucket' then
    local drained = (now - time) * extra
    if drained >= 2^52 then
      local drained_whole, drained_part = mul_div(now - time, extra, period)
      whole, drained = whole - drained_whole, drained_part
    end
    if drained >= 0 then
      local left = part - drained
      time, part = now, left % period
      whole = whole + (left - part) / period
      if whole < 0 then whole, part = 0, 0 end
    elseif time - now > period then
      time, changed = now, true
    end
    room, extra = most_in_use - (part > 0 and whole + 1 or whole), count
    local most_backlog = terms[9]
    if most_backlog then
      room = math.min(room, most_backlog - (part > terms[10] and whole + 1 or whole))
    end
  elseif kind == 'log' then
    logs = logs or load_logs(call, now)
    time, whole, part, extra, changed = logs.advance(key, field, period, time, whole, part, extra)
    room = most_in_use - whole
  else
    if now >= time or part > 0 or time - now > period then
      local in_view, rebased
      time, whole, part, in_view, rebased = advance_window(now, terms, time, whole, part)
      room, changed = most_in_use - whole - in_view, changed or rebased
    else
      room = most_in_use - whole
    end
    extra = count
  end

  local fitting, after = repeats, index + 1
  if repeats == 0 then
    local old_whole, old_part = whole, part
    time, whole, part, extra = adjust(now, terms, room, time, whole, part, extra, logs, key, field)
    changed = count > 0 and (changed or whole ~= old_whole or part ~= old_part)
  else
    if room < (repeats - 1) * cost then fitting = room < 0 and 0 or math.floor(room / cost) + 1 end
    if enforced and fitting < passing then passing = fitting end
    if more then after, passing = step(after, passing) end
    local taken = (fitting < passing and fitting or passing) * cost
    if taken > 0 then
      if kind == 'log' then time, extra = logs.push(key, field, extra, time, taken) end
      whole, changed = whole + taken, true
    end
  end

  local value
  if changed then
    local lapses = kind == 'bucket' and time + (whole * period + part) / count
      or kind == 'fixed' and time
      or time + period
    if lapses < kept_until * 1e6 then
      value = pack(kept_until, time, whole, part, extra)
      call('HSET', key, field, value)
    else
      keep = keep or load_pages(call, math.floor(now / 1e6))
      value = keep(key, field, lapses, period, time, whole, part, extra)
    end
  end

  if fitting < repeats then
    local blocking = kind == 'log' and logs.blocking(key, field, extra, whole, part, most_in_use)
    value = pack(false, fitting, time, whole, part, blocking or 0)
  end
  replied = replied + 1
  reply[replied] = value or pack(0, time, whole, part, 0)
  return after, passing
end

local index, last = 1, #KEYS
if ARGV[3] then
  if not first_delivery(KEYS[last], ARGV[3]) then return '' end
  last = last - 1
end
while index <= last do index = step(index, 2^52) end
return table.concat(reply)
