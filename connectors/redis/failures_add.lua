-- Lists failures. ARGV holds the two lists' limits, a birth for a new mark, and then a key and an entry for each failure.
-- It returns the mark's birth and serial as it found them. Then follow 'unknown' and a key at an entry that it cannot
-- read, or else 'full' and a list if some did not fit.
local entries, lists = KEYS[1], {retry = KEYS[2], dead = KEYS[3]}
local limits = {retry = tonumber(ARGV[1]), dead = tonumber(ARGV[2])}

local function parse(entry)
  local f = {}
  f.revision, f.generation, f.version, f.attempts, f.since, f.due, f.list, f.reason =
    string.match(entry, '^1 (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (.*)$')
  return lists[f.list] and f
end

-- Compares digits, since a Lua number cannot hold every version.
local function less(a, b)
  return #a < #b or (#a == #b and a < b)
end

local function merge(old, new)
  local kept = new
  if less(new.generation, old.generation) or (new.generation == old.generation and less(new.version, old.version)) then
    kept = old
  end
  return {
    revision = new.revision, generation = kept.generation, version = kept.version, due = kept.due, reason = kept.reason,
    attempts = less(old.attempts, new.attempts) and new.attempts or old.attempts,
    since = tonumber(old.since) < tonumber(new.since) and old.since or new.since,
    list = old.list == 'dead' and 'dead' or kept.list,
  }
end

local birth, serial = redis.call('HGET', KEYS[4], 'birth'), redis.call('HGET', KEYS[4], 'serial') or '0'
redis.call('HSET', KEYS[4], 'birth', birth or ARGV[3], 'serial', string.format('%d', serial + 1))

local outcome = {birth or '', serial}
for i = 4, #ARGV, 2 do
  local key, f = ARGV[i], parse(ARGV[i + 1])
  local stored = redis.call('HGET', entries, key)
  local old = stored and parse(stored)
  if stored and not old then return {outcome[1], serial, 'unknown', key} end
  if old then f = merge(old, f) end

  local joins = not old or old.list ~= f.list
  if joins and redis.call('ZCARD', lists[f.list]) >= limits[f.list] then
    outcome[3], outcome[4] = 'full', f.list
  else
    redis.call('HSET', entries, key,
      table.concat({'1', f.revision, f.generation, f.version, f.attempts, f.since, f.due, f.list, f.reason}, ' '))
    redis.call('ZADD', lists[f.list], f.list == 'retry' and f.due or 0, key)
    if old and joins then redis.call('ZREM', lists[old.list], key) end
  end
end
return outcome
