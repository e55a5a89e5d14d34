-- One instance's heartbeat. It counts itself among the living, agrees on the fleet's secret, and
-- exchanges notices. Times are in milliseconds.
--
-- `fleet` holds the secret, the number of the newest notice, and each instance's last heartbeat.
-- A notice is a member of `order`, scored by its number, and a field of `notices`.

local fleet, notices, order = KEYS[1], KEYS[2], KEYS[3]
local now = math.floor(read_clock(ARGV[1]) / 1000)
local instance, secret, seen, page_size = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local FIRST_POSTED, SILENT_FOR, KEPT_FOR = 6, 1500, 86400
local call = redis.call

local function outlast(key, seconds)
  seconds = string.format('%d', seconds)
  if call('EXPIRE', key, seconds, 'NX') == 0 then call('EXPIRE', key, seconds, 'GT') end
end

local roll, instances = call('HGETALL', fleet), 0
local shared = {}
for i = 1, #roll, 2 do
  local name, value = roll[i], roll[i + 1]
  if name:sub(1, 1) ~= '@' then
    shared[name] = value
  elseif math.abs(now - value) > SILENT_FOR then
    call('HDEL', fleet, name)
  elseif name ~= instance then
    instances = instances + 1
  end
end
if instance ~= '' then call('HSET', fleet, instance, now) end

-- Numbers start from the clock, so they keep rising even if Redis loses its data.
local newest, longest = math.max(tonumber(shared.newest or 0), now * 1000), 0
for i = FIRST_POSTED, #ARGV, 3 do
  local subject, value, lasts = ARGV[i], ARGV[i + 1], tonumber(ARGV[i + 2])
  newest, longest = newest + 1, math.max(longest, lasts)
  call('HSET', notices, subject, cmsgpack.pack(value, now + lasts))
  call('ZADD', order, newest, subject)
end
if longest > 0 then
  outlast(notices, longest / 1000 + 2)
  outlast(order, longest / 1000 + 2)
end

-- Clears out lapsed notices faster than they can be posted.
local scan = call('HSCAN', notices, shared.cursor or '0', 'COUNT', 64 + #ARGV)
for i = 1, #scan[2], 2 do
  local _, lapses = cmsgpack.unpack(scan[2][i + 1])
  if lapses <= now then
    call('HDEL', notices, scan[2][i])
    call('ZREM', order, scan[2][i])
  end
end
call('HSET', fleet, 'secret', shared.secret or secret, 'newest', newest, 'cursor', scan[1])
call('EXPIRE', fleet, KEPT_FOR)

local news = {}
local listed =
  call('ZRANGEBYSCORE', order, '(' .. seen, '+inf', 'WITHSCORES', 'LIMIT', 0, page_size)
for i = 1, #listed, 2 do
  local notice = call('HGET', notices, listed[i])
  local value, lapses = '0', now
  if notice then value, lapses = cmsgpack.unpack(notice) end
  news[#news + 1] = {tonumber(listed[i + 1]), listed[i], value, math.max(lapses - now, 0)}
end
return {instances, shared.secret or secret, shared.secret and 0 or 1, news}
