-- The usual design, as a peer: one call and one key for each request's token bucket.
local capacity, per_micro = tonumber(ARGV[1]), tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local stored = redis.call('GET', KEYS[1])
local tokens, updated = capacity, now
if stored then tokens, updated = struct.unpack('dd', stored) end
tokens = math.min(capacity, tokens + (now - updated) * per_micro)
if tokens < 1 then return {0, 0} end
tokens = tokens - 1
local refilled_in = math.ceil(capacity / per_micro / 1000)
redis.call('SET', KEYS[1], struct.pack('dd', tokens, now), 'PX', refilled_in)
return {1, tokens}
