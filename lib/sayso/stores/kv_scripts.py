"""The Lua scripts of the Redis stores, and what they keep.

    sayso:journal:KEY   hash   head, and first: the oldest batch kept, each as POSITION.TOKEN
                               POSITION: how many further parts the batch has, ":", its first part
                               POSITION.NUMBER: a further part
    sayso:staged:KEY    hash   TOKEN.NUMBER: a part whose append hasn't happened yet
    sayso:order:LIST    zset   the sort keys, all with score 0
    sayso:values:LIST   hash   each sort key's value, unless that is empty

Reads are scripts too: Upstash may serve a plain read, or EVAL_RO, from a replica that is behind.
It bills each command inside a script, so they use as few as they can.
"""

#: The most text in a part or a page. JSON can make it six times longer, and Upstash takes 10 MB.
PAGE_BYTES = 1_000_000
#: How long the parts of an append that never happened stay.
STAGED_SECONDS = 600

# A script that writes has the journal and its staged parts as KEYS, and the head as ARGV[1].
IF_IT_ENDS_THERE = """
if (redis.call('HGET', KEYS[1], 'head') or '0.') ~= ARGV[1] then return 0 end
"""
# The keys of each list follow in KEYS. For each, from ARGV[at] on, come two counted runs of words:
# the sort keys and values to put, and the sort keys to drop. A list takes each command once.
CHANGE_LISTS = """
local function words()
  local from = at + 1
  at = from + tonumber(ARGV[at])
  return {unpack(ARGV, from, at - 1)}
end
local function add(to, ...)
  for _, word in ipairs({...}) do to[#to + 1] = word end
end
for list = 3, #KEYS, 2 do
  local put = words()
  local drop, members, values, emptied = words(), {}, {}, {}
  for i = 1, #put, 2 do
    add(members, 0, put[i])
    if put[i + 1] == '' then add(emptied, put[i]) else add(values, put[i], put[i + 1]) end
  end
  local all_new = #put == 0 or redis.call('ZADD', KEYS[list], unpack(members)) == #put / 2
  local stale = all_new and {} or emptied
  if #drop > 0 and redis.call('ZREM', KEYS[list], unpack(drop)) > 0 then
    add(stale, unpack(drop))
  end
  if #values > 0 then redis.call('HSET', KEYS[list + 1], unpack(values)) end
  if #stale > 0 then redis.call('HDEL', KEYS[list + 1], unpack(stale)) end
end
return 1
"""
# A full Redis stops a script at its first write, unless that write is one that frees memory. Then
# it lets the whole script run. So this, which deletes nothing, gets a script past the limit.
EVEN_IF_FULL = """
redis.call('HDEL', KEYS[1], '')
"""
STAGE = f"""{IF_IT_ENDS_THERE}
redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
redis.call('EXPIRE', KEYS[2], {STAGED_SECONDS})
return 1
"""
# Redis doesn't undo a script that fails, so the head moves only once the batch is in.
APPEND = f"""{IF_IT_ENDS_THERE}
local position, token = string.match(ARGV[2], '^(%d+)%.(.*)')
local parts, at = tonumber(string.match(ARGV[3], '^%d+')), 4
for i = 1, parts do
  if redis.call('HEXISTS', KEYS[2], token .. '.' .. i) == 0 then return -1 end
end
for i = 1, parts do
  redis.call('HSET', KEYS[1], position .. '.' .. i, redis.call('HGET', KEYS[2], token .. '.' .. i))
end
local first = position == '1' and {{'first', ARGV[2]}} or {{}}
redis.call('HSET', KEYS[1], position, ARGV[3], 'head', ARGV[2], unpack(first))
if parts > 0 then redis.call('DEL', KEYS[2]) end
{CHANGE_LISTS}"""
ERASE = f"""{IF_IT_ENDS_THERE}
if ARGV[1] == '0.' then return 1 end
local last, doomed = tonumber(string.match(ARGV[1], '^%d+')), {{}}
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
  local position = string.match(field, '^%d+')
  if position and tonumber(position) < last then doomed[#doomed + 1] = field end
end
redis.call('DEL', KEYS[2])
for i = 1, #doomed, 500 do
  redis.call('HDEL', KEYS[1], unpack(doomed, i, math.min(i + 499, #doomed)))
end
redis.call('HSET', KEYS[1], 'first', ARGV[1])
return 1
"""
REMOVE = f"""{IF_IT_ENDS_THERE}
redis.call('DEL', KEYS[1], KEYS[2])
local at = 2
{CHANGE_LISTS}"""
# Gives the first and the head, and then a page of batches: those past ARGV[1] that are kept.
READ = f"""
local page, position, size = {{}}, tonumber(ARGV[1]) + 1, 0
repeat
  local start, fields = position, {{}}
  for i = 1, 64 do fields[i] = start + i - 1 end
  local found = redis.call('HMGET', KEYS[1], 'first', 'head', unpack(fields))
  if not found[2] then return {{}} end
  page[1], page[2] = found[1] or '1.', found[2]
  local last = tonumber(string.match(page[2], '^%d+'))
  position = math.max(start, tonumber(string.match(page[1], '^%d+')))
  while position <= math.min(last, start + 63) do
    local batch = found[3 + position - start] or ''
    size = size + #batch + 1
    if size > {PAGE_BYTES} and #page > 2 then return page end
    page[#page + 1], position = batch, position + 1
  end
until position > last
return page
"""
READ_PART = """
local found = redis.call('HMGET', KEYS[1], 'first', 'head', ARGV[1])
return {found[1] or found[2] and '1.', found[3]}
"""
# Gives 1 if the page was cut short by its size, and then each sort key and its value.
ENTRIES = f"""
local keys = redis.call('ZRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '+', 'LIMIT', 0, ARGV[2])
local page, size = {{0}}, 0
for start = 1, #keys, 256 do
  local values = redis.call('HMGET', KEYS[2], unpack(keys, start, math.min(start + 255, #keys)))
  for i, value in ipairs(values) do
    if size > {PAGE_BYTES} then page[1] = 1 return page end
    page[#page + 1] = keys[start + i - 1]
    page[#page + 1] = value or ''
    size = size + #page[#page - 1] + #page[#page]
  end
end
return page
"""
