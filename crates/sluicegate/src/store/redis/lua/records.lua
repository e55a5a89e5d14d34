-- One operation on a hash of records, such as the pushed rules. `records.rs` describes each.

local key, operation, call = KEYS[1], ARGV[1], redis.call

if operation == 'get' then
  return call('HGET', key, ARGV[2])
elseif operation == 'scan' then
  return call('HSCAN', key, ARGV[2], 'COUNT', 16)
elseif operation == 'remove' then
  return call('HDEL', key, ARGV[2])
elseif operation == 'keep' then
  return call('EXPIRE', key, ARGV[2])
elseif operation == 'put' then
  call('HSET', key, ARGV[3], ARGV[4])
  return call('EXPIRE', key, ARGV[2])
end

local last = tonumber(call('HGET', key, 'last') or 0)
if operation == 'last' then
  return last > 0 and {last, call('HGET', key, last)}
end

local seconds, after, most, value = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
if after and after ~= last then return false end
call('HSET', key, 'last', last + 1, last + 1, value)
call('HDEL', key, last + 1 - most)
call('EXPIRE', key, seconds)
return last + 1
