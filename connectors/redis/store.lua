-- The start of both scripts that write rows. Their ARGV[3] is the ttl, and ARGV[4] the names of the fields.
--
-- A block is two MessagePack arrays: the keys to delete, and the puts.
-- A put is its key and then a value for each of names (false for NULL), or one JSON text.
local ttl, names = ARGV[3], cmsgpack.unpack(ARGV[4])
local call, unpack, width, expires = redis.call, unpack, #names, ttl ~= '0'

-- unpack fails near 8,000 values. A block has fewer keys than that, but a row may have more fields.
local mostArguments = 4000

local function putHashes(deletes, puts)
  local doomed, size, arguments = #deletes, #puts, {}
  for at = 1, size, width + 1 do
    doomed = doomed + 1
    deletes[doomed] = puts[at]
  end
  if doomed > 0 then call('DEL', unpack(deletes)) end

  for at = 1, size, width + 1 do
    local key, count = puts[at], 0
    for column = 1, width do
      local value = puts[at + column]
      if value then
        if count == mostArguments then
          call('HSET', key, unpack(arguments, 1, count))
          count = 0
        end
        arguments[count + 1], arguments[count + 2] = names[column], value
        count = count + 2
      end
    end
    if count > 0 then call('HSET', key, unpack(arguments, 1, count)) else call('HSET', key, '_', '') end
    if expires then call('PEXPIRE', key, ttl) end
  end
end

local function putStrings(deletes, puts)
  if #deletes > 0 then call('DEL', unpack(deletes)) end
  if expires then
    for at = 1, #puts, 2 do call('SET', puts[at], puts[at + 1], 'PX', ttl) end
  elseif #puts > 0 then
    call('MSET', unpack(puts))
  end
end

-- store writes the blocks that ARGV ends with.
local function store(first)
  local put = width > 0 and putHashes or putStrings
  for at = first, #ARGV, 2 do
    put(cmsgpack.unpack(ARGV[at]), cmsgpack.unpack(ARGV[at + 1]))
  end
end
