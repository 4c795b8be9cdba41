package script

import (
	"strings"
	"testing"

	"kvsidecar/protocols/resp/reply"
)

const exercisePrelude = `
local a, b = ARGV[1], ARGV[2]
local function check(holds, what) if not holds then error('broken: ' .. what) end end
local function same(x, y, depth)
	if type(x) ~= type(y) then return false end
	if type(x) == 'number' then return x == y or x ~= x and y ~= y or math.abs(x - y) <= math.abs(x) * 1e-13 end
	if type(x) ~= 'table' then return x == y end
	if depth == 10 then return true end
	for k, v in pairs(x) do
		if type(k) ~= 'table' and not same(v, y[k], depth + 1) then return false end
	end
	return true
end
`

// exercises give the two arguments to the libraries' own parsers.
var exercises = []struct {
	source string
	seeds  [][2]string
}{
	{`check(cjson.decode(cjson.encode(b)) == b, 'a JSON string')
	local ok, value = pcall(cjson.decode, a)
	if not ok then return end
	local ok, text = pcall(cjson.encode, value)
	check(not ok or same(value, cjson.decode(text), 0), 'JSON')`,
		[][2]string{{`{"a":[1e3,-0.5,"\u00e9\ud83d\ude00\n",null,true,{}],"b":{"c":false}}`, "\x00/\xff"}, {` [0x10, inf, nan]`, ""}}},
	{`local ok, value = pcall(cmsgpack.unpack, a)
	check(not ok or same(value, cmsgpack.unpack(cmsgpack.pack(value)), 0), 'MessagePack')
	pcall(cmsgpack.unpack_one, a, #b)
	pcall(cmsgpack.unpack_limit, a, 2, #b)`,
		[][2]string{{"\x82\xa1a\x93\x01\xff\xc3\xcd\x01\x00\xcb\x3f\xf8\x00\x00\x00\x00\x00\x00\xc0", "x"}, {"\xdc\x00\x02\xd9\x01x\xde\x00\x01\xd2\xff\x00\x00\x00\xca\x3f\xc0\x00\x00", ""}}},
	{`local values = {pcall(struct.unpack, a, b)}
	local sized, size = pcall(struct.size, a)
	check(not (values[1] and sized) or values[#values] == size + 1, 'struct.size')
	if values[1] then pcall(struct.pack, a, unpack(values, 2)) end
	pcall(struct.pack, a, 1, -2, b, 0.5, b)`,
		[][2]string{{">!4bi2Hx<I3lc2", strings.Repeat("\x01\xfe", 16)}, {"Bc0sfdT", "\x02abcd\x00" + strings.Repeat("\x3f", 20)}}},
	{`local ok, first, last, capture = pcall(string.find, b, a)
	if ok and a:find('[%^%$%*%+%?%.%(%[%%%-]') and not a:find('%z') then
		check(b:match(a) == (first and (capture or b:sub(first, last))), 'match')
	end
	local ok, replaced = pcall(string.gsub, b, a, '%0')
	check(not ok or replaced == b, 'gsub')
	pcall(string.gsub, a, '(.)(.?)', b)
	pcall(function() for _ in b:gmatch(a) do end end)`,
		[][2]string{{`^(%w+)%s-%b()()[^%d-f]?%1$`, "ab (c(d))xab"}, {`%f[%a]%u*.[%]a-c]`, "%1 THE end]"}}},
	{`check(loadstring(string.format('return %q', b))() == b, '%q')
	pcall(string.format, a, b, 1.5, -3, b)
	pcall(tonumber, b, #a)
	tonumber(b)`,
		[][2]string{{"%-5.2s%+08.3f%#x%q%%", "0x1p4"}, {"%c%g%i%5s", " 65 "}}},
}

// FuzzScript runs a as a script, or gives a and b to one of the exercises.
func FuzzScript(f *testing.F) {
	var compiled []*Script
	for i, exercise := range exercises {
		s, err := Compile([]byte(exercisePrelude + exercise.source))
		if err != nil {
			f.Fatal(err)
		}
		compiled = append(compiled, s)
		for _, seed := range exercise.seeds {
			f.Add(uint8(i), seed[0], seed[1])
		}
	}
	for _, source := range []string{
		`return {('a(b)'):gsub('(%w)%b()', '%1'), string.format('%5.2f%q', 1, 'x')}`,
		`return cjson.encode(cjson.decode('{"a":[1e3,"\\u00e9"]}'))`,
		`return {cmsgpack.unpack(cmsgpack.pack({1, a = 2})), struct.unpack('>!4bi2c0', struct.pack('>!4bi2s', 1, 1, 'x'))}`,
		`local a, b = 1, {...} for k, v in pairs(b) do a = a .. v end return redis.pcall('get', a)`,
		"#!lua flags=no-writes\nlocal t = {3, 1, [9] = 2} table.sort(t) table.insert(t, 1, 0x10) return {table.concat(t, [[,]], 1, 2), unpack(t, -1, 2)}",
		`for i = 9, 1, -2 do repeat if i % 3 ^ 2 >= 1 and not x then break elseif i then i = -i / 0 end until #'' end --[==[ ]==]`,
		`local c = coroutine.wrap(function(...) return select(-1, coroutine.yield(...)) end) return {map = {[c(1)] = c(2)}}`,
		`local t = setmetatable({}, {__index = rawget, __call = next}) function t:f() return self.x, t() end return xpcall(t.f, tostring)`,
		`redis.setresp(3) return {bit.tohex(bit.lshift(1, 33), -4), ('abc'):byte(-9, 2), ('x'):rep(3):sub(2), math.random(1, 2), {double = 1e308}}`,
	} {
		f.Add(uint8(len(exercises)), source, "")
	}

	r := NewRuntime()
	f.Fuzz(func(t *testing.T, choice uint8, a, b string) {
		host := &testHost{killAtPoll: 20, reply: []byte(":1\r\n")}
		if int(choice) >= len(exercises) {
			if got := eval(t, r, host, a); strings.Contains(got, "the Lua interpreter failed") {
				t.Error(got)
			}
			return
		}
		err := r.Eval(host, compiled[choice], nil, [][]byte{[]byte(a), []byte(b)}, new(reply.Writer))
		if err != nil && !strings.HasPrefix(err.Error(), "ERR killed") && !strings.HasPrefix(err.Error(), "OOM") {
			t.Error(err)
		}
	})
}
