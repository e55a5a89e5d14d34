-- The entries of sliding logs: the twin of `Log`.
--
-- Entries go in numbered chunks. The last chunk is part of the counter, so a short log is one
-- field, and each earlier chunk is a field of its own, so a long log costs no more to use.

local call, now = ...

local ENTRY, ENTRY_SIZE = '<I7I7', 14
local CHUNK_SIZE = 16 * ENTRY_SIZE

local function get_chunk(log, number)
  return number == log.last and log.tail or call('HGET', log.key, log.field .. number)
end

local function set_chunk(log, number, entries)
  if number == log.last then
    log.tail = entries
  else
    call('HSET', log.key, log.field .. number, entries)
  end
end

local function drop_first_chunk(log)
  call('HDEL', log.key, log.field .. log.first)
  log.first = log.first + 1
end

local function clear(log)
  while log.first < log.last do drop_first_chunk(log) end
  log.first, log.last, log.tail = 0, 0, ''
  log.used, log.oldest, log.newest = 0, now, now
end

local function push(log, cost, time)
  if #log.tail >= CHUNK_SIZE then
    log.last = log.last + 1
    set_chunk(log, log.last - 1, log.tail)
    log.tail = ''
  end
  log.newest = math.max(log.newest, time)
  log.tail, log.used = log.tail .. struct.pack(ENTRY, log.newest, cost), log.used + cost
end

-- Drops the entries up to the time `lapsed`, which must leave at least one.
local function drop_until(log, lapsed)
  while log.oldest <= lapsed do
    local entries, from = get_chunk(log, log.first), 1
    while from < #entries do
      local time, cost, next_entry = struct.unpack(ENTRY, entries, from)
      log.oldest = time
      if time > lapsed then break end
      log.used, from = log.used - cost, next_entry
    end
    if from > #entries then
      drop_first_chunk(log)
    elseif from > 1 then
      set_chunk(log, log.first, entries:sub(from))
    end
  end
end

local function open(key, field, stored, period)
  local log = {
    key = key, field = field, kept_until = 0, changed = false,
    newest = now, used = 0, oldest = now, first = 0, last = 0, tail = '',
  }
  if not stored then return log end
  log.kept_until, log.newest, log.used, log.oldest, log.first, log.last, log.tail =
    cmsgpack.unpack(stored)
  local used = log.used
  if used == 0 or now >= log.newest + period then
    clear(log)
  elseif log.newest > now + period then
    clear(log)
    push(log, used, now)
    log.changed = true
  else
    drop_until(log, now - period)
  end
  log.changed = log.changed or log.used ~= used
  return log
end

local function encode(log)
  return cmsgpack.pack(log.newest, log.used, log.oldest, log.first, log.last, log.tail)
end

-- The time of the last entry that must lapse before no more than `room` is in use.
local function blocking(log, room)
  if room < 0 or log.used <= room + 1 then return log.oldest end
  local left = log.used
  for number = log.first, log.last do
    local entries = get_chunk(log, number)
    for from = 1, #entries, ENTRY_SIZE do
      local time, cost = struct.unpack(ENTRY, entries, from)
      left = left - cost
      if left <= room then return time end
    end
  end
end

-- A refund can empty chunks. Those in the middle do no harm.
local function trim_ends(log)
  if log.used == 0 then return clear(log) end
  while log.tail == '' do
    log.tail = get_chunk(log, log.last - 1)
    log.last = log.last - 1
    call('HDEL', log.key, log.field .. log.last)
  end
  while get_chunk(log, log.first) == '' do drop_first_chunk(log) end
  log.oldest = struct.unpack(ENTRY, get_chunk(log, log.first))
  log.newest = struct.unpack(ENTRY, log.tail, #log.tail - ENTRY_SIZE + 1)
end

-- Takes up to `units` out of what was recorded at `moment`.
local function refund(log, units, moment)
  if moment < log.oldest then return end
  for number = log.last, log.first, -1 do
    local entries = get_chunk(log, number)
    local begins = entries ~= '' and struct.unpack(ENTRY, entries) or math.huge
    if begins <= moment then
      local kept = {}
      for from = 1, #entries, ENTRY_SIZE do
        local time, cost = struct.unpack(ENTRY, entries, from)
        local returned = time == moment and math.min(cost, units) or 0
        units, log.used = units - returned, log.used - returned
        if cost > returned then kept[#kept + 1] = struct.pack(ENTRY, time, cost - returned) end
      end
      set_chunk(log, number, table.concat(kept))
      if units == 0 or begins < moment then break end
    end
  end
  trim_ends(log)
end

return {open = open, push = push, refund = refund, blocking = blocking, encode = encode}
