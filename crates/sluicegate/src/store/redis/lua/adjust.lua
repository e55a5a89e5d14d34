-- Adds units to a counter or, if they are negative, gives them back to the charge that a stamp
-- names. `room` is how many more may be added. Returns the counter.
local now, terms, room, time, whole, part, entries, logs, key, field = ...
local kind, period, count, units = unpack(terms, 1, 4)
local stamp_time, stamp_held = terms[13], terms[14]

if units >= 0 then
  units = math.min(units, room)
  if units <= 0 then return time, whole, part, entries end
  if kind == 'log' then time, entries = logs.push(key, field, entries, time, units) end
  return time, whole + units, part, entries
end

if kind == 'log' then
  if stamp_time + period > now then
    return logs.refund(key, field, entries, time, whole, part, -units, stamp_time)
  end
elseif kind == 'bucket' then
  -- What has drained since the charge was refunded by time.
  local drained_whole, drained_part = mul_div(math.max(time - stamp_time, 0), count, period)
  local left = stamp_held - drained_whole
  if left > -units then
    whole = whole + units
  elseif left > 0 then
    part = part + drained_part
    whole, part = whole - left + math.floor(part / period), part % period
  end
  if whole < 0 then whole, part = 0, 0 end
elseif stamp_time == time then
  whole = math.max(whole + units, 0)
elseif stamp_time == time - period then
  part = math.max(part + units, 0)
end
return time, whole, part, entries
