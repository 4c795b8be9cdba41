package script

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"kvsidecar/protocols/resp/reply"
)

// testHost answers every command with the same reply.
type testHost struct {
	reply      []byte
	killAtPoll int
	polls      int
}

func (h *testHost) Call([][]byte, bool) []byte  { return h.reply }
func (h *testHost) Knows([][]byte) (bool, bool) { return true, true }
func (h *testHost) MakeRoom(int) error          { return nil }
func (h *testHost) Log(LogLevel, string)        {}
func (h *testHost) Limits() Limits              { return Limits{StringBytes: 1 << 20, MemoryBytes: 16 << 20} }

func (h *testHost) Poll(time.Duration) error {
	if h.polls++; h.polls == h.killAtPoll {
		return Error("ERR killed")
	}
	return nil
}

// eval returns the reply or the error, having checked that the runtime is none the worse.
func eval(t *testing.T, r *Runtime, host *testHost, source string) string {
	t.Helper()
	run := func(host *testHost, source string) string {
		var out reply.Writer
		s, err := Compile([]byte(source))
		if err == nil {
			err = r.Eval(host, s, nil, nil, &out)
		}
		if err != nil {
			return err.Error()
		}
		return string(out.Buf)
	}
	result := run(host, source)
	const probe = `return select(2, pcall(function() return ('a'):rep(2) .. cjson.encode(math.pi) .. #KEYS end))`
	if got := run(&testHost{}, probe); got != "$18\r\naa3.14159265358980\r\n" {
		t.Fatalf("after %.200s, the next script gave %q", source, got)
	}
	return result
}

func TestEveryEndlessScriptCanBeKilled(t *testing.T) {
	r := NewRuntime()
	for _, source := range []string{
		`while true do end`,
		`local function f() return f() end f()`,
		`while true do pcall(function() while true do end end) end`,
		`while true do xpcall(error, function() while true do end end) end`,
		`while true do coroutine.resume(coroutine.create(function() while true do end end)) end`,
		`while true do redis.pcall('ping') end`,
		`return ('a'):rep(100):find(('a*'):rep(50) .. 'b')`,
		`return ('('):rep(1e6):find('%b()')`,
		`table.insert({}, -2^50, 1)`,
		`load(function() while true do end end)`,
		`table.sort({1, 2}, function() while true do end end)`,
	} {
		got := eval(t, r, &testHost{killAtPoll: 3, reply: []byte("+PONG\r\n")}, source)
		if !strings.HasPrefix(got, "ERR killed") {
			t.Errorf("%s: got %.200q", source, got)
		}
	}
}

func TestLimits(t *testing.T) {
	const (
		tooLong = "string exceeds maximum allowed size"
		memory  = "OOM the script"
		// A few tables that unfold into 2^40.
		bomb = `local t = {('x'):rep(1000)} for i = 1, 40 do t = {t, t} end `
	)
	r := NewRuntime()
	for _, c := range []struct{ source, want string }{
		{`return ('x'):rep(2^40)`, tooLong},
		{`local s = 'x' while true do s = s .. s end`, tooLong},
		{`local s = ('x'):rep(1e6) return table.concat({s, s})`, tooLong},
		{`local s = ('x'):rep(1e6) return string.format('%s%s', s, s)`, tooLong},
		{`local s = ('x'):rep(1e4) return s:gsub('x', s)`, tooLong},
		{`local s = ('x'):rep(1e6) return struct.pack('ss', s, s)`, tooLong},
		{`return load(function() return ('-'):rep(1e5) end)`, tooLong},
		{bomb + `return cjson.encode(t)`, tooLong},
		{`local t = {1} for i = 1, 15 do t = {t, t, t, t, t, t} end return cmsgpack.pack(t)`, tooLong},
		{bomb + `return t`, memory},
		{`local t = {} while true do t = {t} end`, memory},
		{`local t = {} while true do pcall(function() t[#t + 1] = ('x'):rep(1e6) end) end`, memory},
		{`local t = {} while true do t[#t + 1] = {[100000] = 1} end`, memory},
		{`for i = 1, 100 do local garbage = ('x'):rep(1e6) end return 'fits'`, "fits"},
		{`local t = {} t[1] = t return t`, "ERR reached lua stack limit"},
		{`local function f() return select(2, pcall(f)) end return f()`, "C stack overflow"},
		{`local function f() return coroutine.wrap(f)() end return f()`, "C stack overflow"},
		{`local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}) return t.x`, "stack overflow"},
		{`cjson.decode_max_depth(2^30) return cjson.decode(('['):rep(1e6))`, "too many nested"},
		{`return cmsgpack.unpack(('\145'):rep(1e6))`, "stack overflow"},
		{`return ('a'):rep(1e4):find(('a?'):rep(1e4))`, "pattern too complex"},
		{`cjson.encode_number_precision(2) return cjson.encode(math.pi)`, "3.1\r"},
		{"return " + strings.Repeat("{", 1e5) + strings.Repeat("}", 1e5), "too many syntax levels"},
		{"return 1" + strings.Repeat(" ", maxSourceBytes), "longer than 4 MiB"},
		{"return {" + strings.Repeat("1,", 1e5) + "}", "too many constants"},
	} {
		if got := eval(t, r, &testHost{}, c.source); !strings.Contains(got, c.want) {
			t.Errorf("%.200s: got %.200q, want %q", c.source, got, c.want)
		}
	}
}

func TestCoroutinesEndWithTheirScript(t *testing.T) {
	before := runtime.NumGoroutine()
	eval(t, NewRuntime(), &testHost{}, `for i = 1, 100 do coroutine.wrap(function() coroutine.yield() end)() coroutine.create(function() end) end`)
	if after := runtime.NumGoroutine(); after > before {
		t.Errorf("%d goroutines are left", after-before)
	}
}

// BenchmarkRateLimiter is a fixed-window limiter, without the cost of its commands.
func BenchmarkRateLimiter(b *testing.B) {
	s, err := Compile([]byte(`
		redis.call('set', KEYS[1], 0, 'EX', ARGV[2], 'NX')
		local used = redis.call('incrby', KEYS[1], ARGV[1])
		local ttl = redis.call('pttl', KEYS[1])
		if used > tonumber(ARGV[2]) then return {0, ttl} end
		return {used, ttl}`))
	if err != nil {
		b.Fatal(err)
	}
	r, host := NewRuntime(), &testHost{reply: []byte(":1234\r\n")}
	keys, args := [][]byte{[]byte("limit:user:42")}, [][]byte{[]byte("1"), []byte("60")}
	var out reply.Writer
	b.ReportAllocs()
	for b.Loop() {
		out.Rewind(0)
		if err := r.Eval(host, s, keys, args, &out); err != nil {
			b.Fatal(err)
		}
	}
}
