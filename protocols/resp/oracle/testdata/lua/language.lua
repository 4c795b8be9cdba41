-- Each line is a script, whose reply must be the same as Redis's.
local a, b = 1, 2 a, b = b, a return {a, b}
local t, i = {1, 2, 3}, 1 i, t[i] = i + 1, 20 return {i, t}
local t = {1, 2} t[1], t[2] = t[2], t[1] return t
local a, b, c = 1 a, b, c = (function() return 4, 5 end)() return {a, b, tostring(c)}
local a, b = 1, 2 a, b = 3 return {a, tostring(b)}
local function f(a) a = tonumber(a) return a + 1 end return f('4')
local function f(a, b) local c = 7 b = math.max(a, b, c) return {a, b, c} end return f(1, 2)
local function f(s) local n = 2 s = s .. n .. s s = s:upper() return {s, n} end return f('a')
local function f(s) local n = 2 s = #s return {s, n} end return f('abc')
local n = 0 local function up() n = n + 1 end pcall(error, 'x') up() up() return n
local n = 0 local function up() n = n + 1 end pcall(function() local x = nil + 1 end) up() n = n + 1 up() return n
local kept pcall(function() local v = 5 kept = function() return v end error('x') end) pcall(function() local a, b = 8, 9 end) return kept()
local tostring = function(x) return '<' .. tostring(x) .. '>' end return tostring(1)
local function fact(n) if n == 0 then return 1 end return n * fact(n - 1) end return fact(10)
local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end return depth(10000)
local function loop(n) if n == 0 then return 'done' end return loop(n - 1) end return loop(100000)
local function f() return 7, 8 end local t = {1, x = f()} return {#t, t.x}
local function f() return 7, 8 end return {#{f(), f()}, #{(f())}, f() .. f()}
local t = loadstring('return {' .. ('1,'):rep(50) .. 'x = 2}')() return {#t, t.x, t[1], t[50]}
local t = loadstring('return {' .. ('1,'):rep(100) .. 'unpack{5, 6}}')() return {#t, t[51], t[101], t[102]}
local sum = 0 for i = '1', '4', '1' do sum = sum + i end return sum
local fs = {} for i = 1, 3 do fs[i] = function() return i end end return {fs[1](), fs[2](), fs[3]()}
local fs, i = {}, 0 while true do i = i + 1 local v = i fs[i] = function() return v end if i == 2 then break end end local w = 9 return {fs[1](), fs[2]()}
local fs, i = {}, 0 repeat i = i + 1 local v = i fs[i] = function() return v end until v == 3 return {fs[1](), fs[2](), fs[3]()}
local fs = {} for i = 1, 3 do local v = i fs[i] = function() return v end if i == 2 then do break end end end local a, b, c, d, e = 9, 9, 9, 9, 9 return {fs[1](), fs[2]()}
local seen = {} for k, v in next, {5} do seen[#seen + 1] = k + v end return seen
local function once() local done return function(s, c) if not done then done = true return tostring(s) .. tostring(c) end end end do local a, b, c = 1, 2, 3 end for v in once() do return v end
local function f(...) return arg.n, arg[2] end return {f(4, 5)}
local function f(...) local a, b = ... return select('#', ...), a .. b, (...), 'x' .. ... end return {f(4, 5, nil)}
return {select(-1, 1, 2, 3), select(2, 'a', 'b', 'c')}
return {select('#', ...), 010, 0010, 0x1F, 1e2, .5e1, 3.}
return {'010' + 0, '0x10' + 0, ' 5 ' * 2, '1e2' / 4, -'2', '7' % '4', '2' ^ 3, 10 .. 20}
return {5 % -3, -5 % 3, tostring(5.5 % 2), tostring(2 ^ 0.5), tostring(7 / 2), tostring(2 ^ 53), tostring(1e15), tostring(1e14), tostring(-1e100)}
return {42.9, -42.9, 1e30, 0.1 + 0.2 .. '', tostring(1 / 0), tostring(-1 / 0), tostring(123456789012345678), tostring(1e-5), 1 / 3 .. ''}
return {'x' .. cjson.decode('101'), tostring(0.1 + 0.2), 1700000000000.5 .. '', 7368171900932096 .. ''}
local out = {} for _, s in ipairs{'', ' ', '1_0', '0b1', '0o7', '1e', '0x', '1 2', '+5', '- 5', '1e999', '0x.8', 'inf', '\t7\n', '1.', '.5', '1e3'} do out[#out + 1] = tostring(tonumber(s)) end return out
return {tonumber('ff', 16), tonumber('0xff', 16), tonumber('z', 36), tonumber(11, 2), tostring(tonumber('8', 8)), tostring(tonumber({}))}
return {1, 2, nil, 4}
return {true, false, {1, {2}}, {ok = 'fine'}, {err = 'BAD thing'}, function() end}
return {#{1, nil, 3}, select('#', unpack({1, nil, 3})), select('#', unpack({}, 1, 3))}
local t = {} t[60000000] = 'far' t[0] = 'zero' t[-1] = 'minus' t[1.5] = 'half' local n = 0 for _ in pairs(t) do n = n + 1 end return {t[60000000], #t, n, table.maxn(t)}
local t = {} for i = 1, 140000 do t[#t + 1] = i end table.insert(t, 0) local n = 0 for _ in ipairs(t) do n = n + 1 end return {#t, n, table.remove(t), table.remove(t, 139999), t[139999], table.getn(t), #table.concat(t)}
local t = setmetatable({}, {__index = function(_, k) return k .. '!' end, __call = function(_, x) return x * 2 end, __concat = function() return 'joined' end, __add = function() return 7 end, __unm = function() return 8 end, __tostring = function() return 'shown' end, __len = function() return 9 end}) return {t.a, t(4), 1 .. t, t .. 'x' .. 'y', '1' + t, t + 1, -t, tostring(t), #t}
local meta = {__eq = function() return true end, __lt = function(a, b) return a.v < b.v end} local a, b = setmetatable({v = 1}, meta), setmetatable({v = 2}, meta) return {a == b, a < b, a <= b, rawequal(a, b)}
local t = setmetatable({}, {__metatable = 'mine'}) return {getmetatable(t), pcall(setmetatable, t, {})}
return {type(nil), type(print == nil), type(type)}
return {pcall(error, {err = 'MY own'})}
return {select(2, pcall(function() error('plain', 0) end)), select(2, pcall(function() error('here') end)), (select(2, pcall(error, 'bare')))}
return {xpcall(function() error({code = 7}) end, function(e) return e.code end)}
return {xpcall(function() return 1, 2 end, error)}
return {assert(1, 2), select(2, pcall(assert, false, 'why')), select(2, pcall(assert, nil))}
return {loadstring('return 1 + ...')(2), type(select(2, loadstring('return +'))), type(loadstring('\27Lua'))}
local parts, i = {'return ', '4', '2'}, 0 return load(function() i = i + 1 return parts[i] end)()
local co = coroutine.wrap(function(a) local b = coroutine.yield(a + 1) return b * 2 end) return {co(1), co(10), select(2, pcall(co))}
local co = coroutine.create(function() coroutine.yield(1, 2) error('late') end) return {{coroutine.resume(co)}, coroutine.status(co), {coroutine.resume(co)}, coroutine.status(co), {coroutine.resume(co)}}
local co = coroutine.create(function() return pcall(coroutine.yield) end) return {coroutine.resume(co)}
return {_VERSION, _G._G == _G, rawget(_G, 'type') == type, type(os.clock()), next(os) .. '', type(collectgarbage('count')), getmetatable('').__index == string}
local names = {} for name in pairs(bit) do names[#names + 1] = name end table.sort(names) return names
local a, b = 1, 2 a = (tonumber('5') or b) and a return a
local n = 0 for _ in ('ab'):gmatch('.') do if false then break end n = n + 1 end while nil or n < 5 do n = n + 1 end return n
local kept for i = 1, 2 do if i == 1 then local v = 'mine' kept = function() return v end break end end local a, b, c, d, e, f = 1, 2, 3, 4, 5, 6 return kept()
local mine = {upper = function() return 'mine' end} return {(mine or string).upper('a'), (nil or string).upper('a'), tostring(string.missing)}
local before = {#KEYS, #ARGV, _G.KEYS[1], tostring(KEYS.mark), tostring(ARGV[2])} KEYS.mark, KEYS[2], ARGV[40] = 1, 2, 3 setmetatable(ARGV, {__index = function() return 'stale' end}) return before
local count = 0 for _ in pairs(KEYS) do count = count + 1 end return {count, #ARGV, tostring(KEYS.mark), tostring(ARGV[40]), tostring(getmetatable(ARGV)), loadstring('return ARGV[1]')()}
