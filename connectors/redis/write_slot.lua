-- Replaces a slot's guard and stores any block, if the guard is as its writer left it.
-- Returns 1, or 0 having written nothing. It follows store.lua.
local guard, old, new = KEYS[1], ARGV[1], ARGV[2]

-- A call that is sent twice finds its own guard.
local stored = call('GET', guard) or ''
if stored ~= old and stored ~= new then return 0 end

call('SET', guard, new)
store(5)
return 1
