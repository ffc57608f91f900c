-- Stores blocks and then a cursor, if the sink's record is as its writer left it.
-- Returns 1, or 0 having written nothing. It follows store.lua.
local record, fence, stamp, nextStamp, cursor = KEYS[1], ARGV[1], ARGV[2], ARGV[5], ARGV[6]

local stored = call('HMGET', record, 'fence', 'stamp')
if stored[1] ~= fence or stored[2] ~= stamp then return 0 end

-- Redis refuses a script for want of memory only at its first write, and never at a DEL.
call('HSET', record, 'stamp', nextStamp)
store(7)
if cursor ~= '' then call('HSET', record, 'cursor', cursor) end
return 1
