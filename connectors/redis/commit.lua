-- Sets the fields and values that ARGV ends with in the record, if that is as its writer left it.
-- Returns 1, or 0 having written nothing.
local record, fence, stamp, nextStamp = KEYS[1], unpack(ARGV, 1, 3)

-- A call that is sent twice finds its own stamp.
local stored = redis.call('HMGET', record, 'fence', 'stamp')
if stored[1] ~= fence or stored[2] ~= stamp and stored[2] ~= nextStamp then return 0 end

redis.call('HSET', record, 'stamp', nextStamp)
-- unpack fails near 8,000 values.
for at = 4, #ARGV, 4000 do
  redis.call('HSET', record, unpack(ARGV, at, math.min(at + 3999, #ARGV)))
end
return 1
