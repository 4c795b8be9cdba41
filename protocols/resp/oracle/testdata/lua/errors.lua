-- Each line is a script, whose reply must be the same as Redis's.
x = 1
return x
function f() end
return io
return require
return loadfile
return dofile
return print
return debug
return setfenv
return getfenv
return newproxy
return module
return os.execute == nil and os.getenv == nil
redis = nil
redis.call = nil
string.rep = nil
cjson.encode = 1
rawset(_G, 'x', 1)
rawset(redis, 'call', 1)
setmetatable(_G, {})
table.insert(math, 1)
getmetatable('').__index = {}
getmetatable('').__index.len = 1
error('boom')
error('boom', 0)
error()
error(5)
error({err = 'MY own'})
error({other = 1})
error(redis.error_reply('LIMIT reached'))
assert(false)
assert(nil, 'told you')
return 1 +
local a a.b = 1
local a = {} return a.b.c
local a a()
local a = {} a.missing()
local a = {} a()
return ('x')()
return 1 + nil
return {} + 1
return 'a' + 1
return -{}
return -false
return 'a' .. nil
return false .. 'a'
return #5
return 1 < '2'
return {} < {}
return nil <= 1
for i = 1, 'x' do end
for i = nil, 2 do end
local t = {} t[nil] = 1
local t = {} t[0 / 0] = 1
local function f() return f() + 1 end return f()
local t = setmetatable({}, {}) getmetatable(t).__index = t return t.x
return unpack({}, 1, 9000)
return string.rep()
return string.char(256)
return ipairs(nil)
return tonumber()
return tonumber('1', 99)
return select(0)
return math.floor('a')
return math.random(0)
return table.concat({1, {}})
return table.insert({}, 1, 2, 3)
return (pcall(table.sort, {1, 'a'}))
return string.format('%d', 'a')
return string.format('%s')
return string.format('%s', nil)
return string.format('%y', 1)
return string.format('%100d', 1)
return string.find('a', '[a')
return string.find('a', 'a%')
return string.find('a', '(a')
return string.match('a', 'a)')
return string.gsub('a', 'a', '%2')
return string.gsub('a', 'a', {a = {}})
return string.gsub('a', 'a', true)
return loadstring('error("x")')()
local lib = redis lib.call = nil
local lib = string local rep = lib.rep lib.rep = rep
(false or math).pi = 3
return _G.missing
