-- Keeps a page, a hash of many clients' counters, for as long as any of them matters, and clears
-- out those that no longer do.
--
-- Each counter starts with a second by which it has lapsed and until which the page is sure to
-- last, so most writes need not come here. The field '' is the page's header: when it expires,
-- when it is next swept, and where that sweep begins.

local call, second = ...
local pack, unpack_values = cmsgpack.pack, cmsgpack.unpack

local HEADER, COUNTER_FIELD_SIZE = '', 8
local LAST_SECOND = 4294967295

-- One bounded step of a sweep. Returns where the next begins, or '0' at the end.
local function sweep(key, cursor)
  local scan = call('HSCAN', key, cursor, 'COUNT', '128')
  local found, lapsed = scan[2], {}
  for i = 1, #found, 2 do
    local field = found[i]
    if #field == COUNTER_FIELD_SIZE and #lapsed < 1000 then
      local kept_until, _, _, _, entries = unpack_values(found[i + 1])
      if kept_until <= second then
        lapsed[#lapsed + 1] = field
        if type(entries) == 'string' then
          local first, last = struct.unpack('<I4I4', entries)
          for chunk = first, last - 1 do call('HDEL', key, field .. chunk) end
        end
      end
    end
  end
  if #lapsed > 0 then call('HDEL', key, unpack(lapsed)) end
  return scan[1]
end

-- Writes a counter, whose values are the last arguments, and returns it as it is stored.
return function(key, field, lapses, period, ...)
  local seconds = period < 10e6 and 10 or (period - period % 1e6) / 1e6
  local slack, sweep_every = seconds < 60 and seconds or 60, seconds < 86400 and seconds or 86400
  local needed = lapses < LAST_SECOND * 1e6 and (lapses - lapses % 1e6) / 1e6 + 1 or LAST_SECOND
  if needed <= second then needed = second + 1 end

  local header = call('HGET', key, HEADER)
  local expires, sweep_at, cursor = 0, second + sweep_every, '0'
  if header then expires, sweep_at, cursor = unpack_values(header) end
  local outlives, sweep_due = needed > expires, second >= sweep_at
  if outlives then expires = needed + slack end
  local value = pack(expires < needed + slack and expires or needed + slack, ...)

  if not (outlives or sweep_due) then
    call('HSET', key, field, value)
    return value
  end
  if sweep_due then
    -- First, so that the sweep does not take this counter for lapsed.
    call('HSET', key, field, value)
    cursor = sweep(key, cursor)
    if cursor == '0' then sweep_at = second + sweep_every end
  end
  call('HSET', key, field, value, HEADER, pack(expires, sweep_at, cursor))
  if outlives then call('EXPIRE', key, expires - second) end
  return value
end
