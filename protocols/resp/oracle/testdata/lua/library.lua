-- Each line is a script, whose reply must be the same as Redis's.
return {string.format('%d %5d|%-5d|%05d %+d % d %.3d %i', 3.9, 42, 42, -42, 42, 42, 7, '8'), string.format('%x %X %#x %o %u %c%c %#x', 255, 255, 255, 8, 3, 72, 105, 0), string.format('%x %d', -1, 2 ^ 53)}
return {string.format('%f %.2f %10.3f|%-10.1f|%010.2f %.0f %.0f', 1 / 3, 2.675, math.pi, 2.5, -2.5, 0.5, 1.5), string.format('%e %.2E %g %g %g %.3g %G %#g', 12345.678, 1e-10, 100000, 1e6, 0.00001, 1234.5, 1e-20, 1), string.format('%.17g %.14g %f %5f|%G', 0.1, 1e15, 1e20, 1 / 0, -1 / 0)}
return {string.format('%s %s %5s|%-5s|%.2s %5s %%', 1.5, 1e15, 'a', 'b', 'xyz', 'é'), string.format('%q', 'a"b\\c\nd\r\0e'), string.format('%s', 'a\0b')}
local s = 'Hello' return {s:sub(2), s:sub(-3, -2), s:sub(0), s:sub(4, 2), s:sub(-99, 99), s:upper(), ('É\255A'):lower(), s:reverse(), s:len(), s:rep(2), s:rep(-1), string.char(65, 0), string.len(12.5), s:byte(-2, -1)}
return {{('hello world'):find('o w')}, {('a.b'):find('.', 1, true)}, {('abc'):find('b', -1)}, {('abc'):find('', 10)}, {('abc'):find('(b)(c)')}, {('abc'):find('^b', 2)}, {('a)'):find(')')}}
return {{('key:12:x'):match('^(%a+):(%d+):(.)$')}, {('  trim  '):match('^%s*(.-)%s*$')}, {('abc'):match('()b()')}, {('f(a(b)c)d'):match('%b()')}, {('THE (quick) fox'):match('%f[%a]%l+')}, {('say "hi" ok'):match('(["\'])(.-)%1')}, {('a]-^'):match('[]^-]+')}, {('a$b'):match('a$b')}, {('x\0y'):match('%z')}, {('ab'):match('a?c?b')}}
local out = {} for _, class in ipairs{'a', 'c', 'd', 'l', 'p', 's', 'u', 'w', 'x', 'z', 'A', 'S', 'W', '.'} do local n = 0 for b = 0, 255 do if string.char(b):find('%' .. class) then n = n + b + 1 end end out[#out + 1] = n end return out
local out = {} for k, v in ('a=1, b=2'):gmatch('(%w+)=(%w+)') do out[#out + 1] = v .. k end for w in ('a,,b'):gmatch('[^,]*') do out[#out + 1] = w end return out
return {{('hello'):gsub('l', 'L')}, {('hello'):gsub('', '-')}, {('abc'):gsub('%w', '%0%0', 2)}, {('a b'):gsub('(%w) (%w)', '%2 %1 %%')}, {('$a $b'):gsub('%$(%w)', {a = 1.5})}, {('abc'):gsub('.', function(c) if c ~= 'b' then return c:byte() .. c:upper() end end)}, {('aaa'):gsub('^a', 'b')}, {('abc'):gsub('b*', 'x')}, {('abc'):gsub('()', '%1')}}
local t = {1, 2, 3} table.insert(t, 4) table.insert(t, 1, 0) return {table.remove(t), table.remove(t, 2), select('#', table.remove({})), select('#', table.remove(t, 9)), table.getn(t), t}
return {table.concat({1, 2.5, 'a', 1e15}, ', '), table.concat({1, 2, 3}, '-', 2), table.concat({}, 'x'), table.concat({1, 2, 3}, 0, 1, 2)}
local a, b = {3, 1, 2}, {} for i = 1, 100 do b[i] = i * 37 % 101 end table.sort(a) table.sort(b, function(x, y) return x > y end) return {a, b}
local sum = 0 table.foreach({a = 1, b = 2}, function(_, v) sum = sum + v end) return {sum, table.foreachi({5, 6}, function(i, v) if i == 2 then return v end end)}
return {math.floor(-2.5), math.ceil(2.1), math.max(1, '5', 3), math.min(4, 2), math.abs(-3), math.fmod(-7, 3), math.pow(2, 10), math.floor(math.log10(1000)), math.floor(math.log10(1e15)), math.ldexp(1, 4), math.deg(math.pi), tostring(math.sqrt(2)), tostring(math.exp(1)), tostring(math.log(10)), tostring(math.huge), tostring(select(2, math.modf(3.25))), select(2, math.frexp(8))}
math.randomseed(42) return {math.random(100), math.random(5, 10), tostring(math.random())}
return {bit.tobit(2 ^ 32 + 5), bit.tobit(0xffffffff), bit.band(0xff, 0x0f, 7), bit.bor(1, 2, '4'), bit.bxor(5, 1), bit.bnot(0), bit.lshift(1, 31), bit.lshift(1, 33), bit.rshift(-1, 28), bit.arshift(-256, 4), bit.rol(0x12345678, 12), bit.ror(0x12345678, 12), bit.bswap(0x12345678), bit.tohex(255), bit.tohex(-1, -4), bit.tohex(0x1234, 2), bit.tobit(2.5), bit.tohex(65535, -2147483648)}
return {cjson.encode({}), cjson.encode({1, 2, {a = {}}}), cjson.encode('a"/\\\n\1\127é'), cjson.encode({[1] = 1, [4] = cjson.null}), cjson.encode(1e15), cjson.encode(0.1), cjson.encode(nil), cjson.encode({true, false}), cjson.encode({[2.5] = 1}), cjson.encode(7368171900932096)}
local t = cjson.decode(cjson.encode({[1] = 1, [-1] = 2})) return {t['1'], t['-1']}
local t = cjson.decode(' {"a": [1, -2.5e1, true, null, "\\u00e9\\ud83d\\ude00\\n\\/"], "b": {}} ') return {t.a[1], t.a[2], t.a[3], t.a[4] == cjson.null, t.a[5], #t.a, cjson.decode('null') == cjson.null, tostring(cjson.null), type(cjson.null), cjson.decode(5)}
local out = {} for _, s in ipairs{'', '{', '[1,]', '{"a" 1}', '{1:2}', '[1 2]', '{"a":1 "b"}', '1 2', 'tru', '"abc', '"\\x"', '"\\u12"', '"\\ud800"', '-', '12abc', '0x10', '007', '+1', 'Infinity', '-inf', '1.', '.5', '[1"a"]', "'a'", 'a\0', ('['):rep(1001)} do out[#out + 1] = tostring(select(2, pcall(cjson.decode, s))) end return out
local out, loop = {}, {} loop[1] = loop for _, v in ipairs{{[1] = 1, [20] = 2}, type, {[true] = 1}, 1 / 0, loop} do out[#out + 1] = select(2, pcall(cjson.encode, v)) end return out
local json = cjson.new() json.encode_sparse_array(true) json.encode_number_precision(3) json.encode_invalid_numbers('null') json.decode_invalid_numbers(false) return {json.encode({[20] = math.pi}), json.encode(1 / 0), select(2, pcall(json.decode, '0x10')), json.encode_max_depth(), json.decode_max_depth(5), cjson.encode(math.pi)}
return cjson.encode()
local out = {} for _, v in ipairs{0, 127, 128, 255, 256, 65535, 65536, 2 ^ 32 - 1, 2 ^ 32, 2 ^ 53, -1, -32, -33, -128, -129, -32768, -32769, -2 ^ 31, -2 ^ 31 - 1, 0.5, 0.1, 1 / 0, 2 ^ 64, true, '', {}, {1, {2}}, {a = 1}, {[2] = 1}, type} do local packed = cmsgpack.pack(v) out[#out + 1] = {packed, cjson.encode({tostring(cmsgpack.unpack(packed) == v)})} end return out
local out = {} for _, n in ipairs{15, 16, 31, 32, 255, 256, 65535, 65536} do local list = {} for i = 1, n do list[i] = 1 end local s, l = cmsgpack.pack(('x'):rep(n)), cmsgpack.pack(list) out[#out + 1] = {s:sub(1, 5), l:sub(1, 5), #cmsgpack.unpack(s), #cmsgpack.unpack(l)} end return out
local packed = cmsgpack.pack(1, 'two', {3}) return {{cmsgpack.unpack(packed)}, {cmsgpack.unpack_one(packed, 1)}, {cmsgpack.unpack_limit(packed, 2)}, {cmsgpack.unpack_limit(packed, 5, 5)}, {cmsgpack.unpack_one(packed)}}
local loop = {} loop[1] = loop return cmsgpack.pack(loop)
local out = {} for _, s in ipairs{'\146', '\193', '\196\1a', '\221\255\255\255\255', '\219\255\255\255\255'} do out[#out + 1] = select(2, pcall(cmsgpack.unpack, s)) end return out
return cmsgpack.pack()
return cmsgpack.unpack_one('a', 5)
return {struct.pack('>bBhHi3I', -1, 255, -2, 258, -3, 4), struct.pack('<lLfd', -1, 2 ^ 63, 1.5, 0.1), struct.pack('sc2c0x', 'ab', 'cde', 'fg'), struct.pack('!4bi!8 b d', 1, 2, 3, 4), struct.size('!bdh'), struct.size('i2c5')}
return {{struct.unpack('>bBhHi3I', struct.pack('>bBhHi3I', -1, 255, -2, 258, -3, 4))}, {struct.unpack('Bc0s', '\2abcd\0')}, {struct.unpack('<xH', 'ab\1\2', 2)}, tostring((struct.unpack('>d', struct.pack('>d', 0.1))))}
return struct.pack('y')
return struct.pack('i')
return struct.pack('c5', 'a')
return struct.pack('i99', 1)
return struct.unpack('i', 'a')
return struct.unpack('s', 'a')
return struct.unpack('c0', 'a')
return struct.unpack('b', 'a', 0)
return struct.size('s')
