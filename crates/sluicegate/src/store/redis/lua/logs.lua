-- The entries of sliding logs: the twin of `Log`.
--
-- Entries go in numbered chunks. The last chunk is part of the counter, so a short log is one
-- field, and each earlier chunk is a field of its own, so a long log costs no more to use. The
-- counter's `entries` are the numbers of the first and last chunk, followed by the last chunk.

local call, now = ...
local pack, unpack = struct.pack, struct.unpack

local RANGE, RANGE_SIZE, ENTRY, ENTRY_SIZE = '<I4I4', 8, '<I7I7', 14
local CHUNK_SIZE = 16 * ENTRY_SIZE
local EMPTY = '\0\0\0\0\0\0\0\0'

local function open(key, field, entries)
  local first, last = unpack(RANGE, entries)
  return {key = key, field = field, first = first, last = last, tail = entries:sub(RANGE_SIZE + 1)}
end

local function close(log)
  return pack(RANGE, log.first, log.last) .. log.tail
end

local function get_chunk(log, number)
  return number == log.last and log.tail or call('HGET', log.key, log.field .. number)
end

local function set_chunk(log, number, chunk)
  if number == log.last then
    log.tail = chunk
  else
    call('HSET', log.key, log.field .. number, chunk)
  end
end

local function drop_first_chunk(log)
  call('HDEL', log.key, log.field .. log.first)
  log.first = log.first + 1
end

local function clear(log)
  while log.first < log.last do drop_first_chunk(log) end
  return now, 0, now, EMPTY
end

local logs = {}

-- Returns the time of the new entry, which keeps them in order, and the entries.
function logs.push(key, field, entries, newest, cost)
  if #entries >= RANGE_SIZE + CHUNK_SIZE then
    local log = open(key, field, entries)
    log.last = log.last + 1
    set_chunk(log, log.last - 1, log.tail)
    entries = pack(RANGE, log.first, log.last)
  end
  if newest < now then newest = now end
  return newest, entries .. pack(ENTRY, newest, cost)
end

-- Drops the entries that have lapsed. Returns the counter, and whether it has changed.
function logs.advance(key, field, period, newest, used, oldest, entries)
  if used == 0 then return now, 0, now, EMPTY, false end
  local lapsed = now - period
  if oldest > lapsed and newest <= now + period then return newest, used, oldest, entries, false end

  local log = open(key, field, entries)
  if newest <= lapsed or newest > now + period then
    clear(log)
    if newest <= lapsed then return now, 0, now, EMPTY, true end
    return now, used, now, EMPTY .. pack(ENTRY, now, used), true
  end
  while oldest <= lapsed do
    local chunk, from = get_chunk(log, log.first), 1
    while from < #chunk do
      local time, cost, next_entry = unpack(ENTRY, chunk, from)
      oldest = time
      if time > lapsed then break end
      used, from = used - cost, next_entry
    end
    if from > #chunk then
      drop_first_chunk(log)
    elseif from > 1 then
      set_chunk(log, log.first, chunk:sub(from))
    end
  end
  return newest, used, oldest, close(log), true
end

-- The time of the last entry that must lapse before no more than `room` is in use.
function logs.blocking(key, field, entries, used, oldest, room)
  if room < 0 or used <= room + 1 then return oldest end
  local log = open(key, field, entries)
  for number = log.first, log.last do
    local chunk = get_chunk(log, number)
    for from = 1, #chunk, ENTRY_SIZE do
      local time, cost = unpack(ENTRY, chunk, from)
      used = used - cost
      if used <= room then return time end
    end
  end
end

-- Takes up to `units` out of the entries from `moment` on, earliest first. Returns the counter.
function logs.refund(key, field, entries, newest, used, oldest, units, moment)
  if used == 0 or moment > newest then return newest, used, oldest, entries end
  local log = open(key, field, entries)
  local start = log.last
  while start > log.first do
    local chunk = get_chunk(log, start)
    if chunk ~= '' and unpack(ENTRY, chunk) < moment then break end
    start = start - 1
  end
  for number = start, log.last do
    local chunk, kept = get_chunk(log, number), {}
    for from = 1, #chunk, ENTRY_SIZE do
      local time, cost = unpack(ENTRY, chunk, from)
      local returned = time >= moment and math.min(cost, units) or 0
      units, used = units - returned, used - returned
      if cost > returned then kept[#kept + 1] = pack(ENTRY, time, cost - returned) end
    end
    set_chunk(log, number, table.concat(kept))
    if units == 0 then break end
  end

  -- That can empty chunks. Those in the middle do no harm.
  if used == 0 then return clear(log) end
  while log.tail == '' do
    log.tail = get_chunk(log, log.last - 1)
    log.last = log.last - 1
    call('HDEL', key, field .. log.last)
  end
  while get_chunk(log, log.first) == '' do drop_first_chunk(log) end
  newest = unpack(ENTRY, log.tail, #log.tail - ENTRY_SIZE + 1)
  return newest, used, (unpack(ENTRY, get_chunk(log, log.first))), close(log)
end

-- Drops every entry. Returns the counter.
function logs.reset(key, field, entries)
  return clear(open(key, field, entries))
end

return logs
