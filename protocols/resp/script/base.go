package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/sys/unix"
)

func (r *Runtime) baseLibrary() library {
	next := lua.LValue(r.root.NewFunction(r.next))
	nextIndex := lua.LValue(r.root.NewFunction(nextIndex))
	return library{
		"assert": assert, "error": raiseValue, "pcall": r.pcall, "xpcall": r.xpcall,
		"select": selectArguments, "unpack": unpack, "next": r.next,
		"tonumber": r.toNumber, "tostring": toString, "type": typeName,
		"getmetatable": r.getMetatable, "setmetatable": r.setMetatable,
		"load": r.load, "loadstring": r.loadString,
		"collectgarbage": r.collectGarbage,

		"gcinfo":   func(l *lua.LState) int { return push(l, lua.LNumber(heapBytes()>>10)) },
		"pairs":    func(l *lua.LState) int { return push(l, next, tableArg(l), lua.LNil) },
		"ipairs":   func(l *lua.LState) int { return push(l, nextIndex, tableArg(l), lua.LNumber(0)) },
		"rawequal": func(l *lua.LState) int { return push(l, lua.LBool(anyArg(l, 1) == anyArg(l, 2))) },
		"rawget":   func(l *lua.LState) int { return push(l, r.contents(tableArg(l)).RawGet(anyArg(l, 2))) },
		"rawset": func(l *lua.LState) int {
			l.RawSet(r.writable(tableArg(l)), anyArg(l, 2), anyArg(l, 3))
			return push(l, l.Get(1))
		},
	}
}

func assert(l *lua.LState) int {
	if lua.LVIsFalse(anyArg(l, 1)) {
		raise(l, "%s", optionalString(l, 2, "assertion failed!"))
	}
	return l.GetTop()
}

func raiseValue(l *lua.LState) int {
	value, level := l.Get(1), optionalInt(l, 2, 1)
	if text, ok := asString(value); ok && level > 0 {
		value = lua.LString(where(l, level) + text)
	}
	throw(value)
	return 0
}

// protectedCall calls the function and the arguments at the bottom of l's
// stack, and pushes true and its results if it succeeds.
func (r *Runtime) protectedCall(l *lua.LState, argCount int) (results int, failed *failure) {
	failed = r.protect(func(inner *lua.LState) {
		for i := range 1 + argCount {
			inner.Push(l.Get(i + 1))
		}
		inner.Call(argCount, lua.MultRet)
		results = push(l, lua.LTrue) + inner.GetTop()
		for i := range inner.GetTop() {
			l.Push(inner.Get(i + 1))
		}
	})
	if failed != nil && failed.fatal {
		panic(failed)
	}
	return results, failed
}

func (r *Runtime) pcall(l *lua.LState) int {
	anyArg(l, 1)
	results, failed := r.protectedCall(l, l.GetTop()-1)
	if failed == nil {
		return results
	}
	// Redis keeps scripts that predate its error tables working.
	if table, ok := failed.value.(*lua.LTable); ok {
		if message, ok := asString(table.RawGetString("err")); ok {
			return push(l, lua.LFalse, lua.LString(message))
		}
	}
	return push(l, lua.LFalse, failed.value)
}

func (r *Runtime) xpcall(l *lua.LState) int {
	handler := anyArg(l, 2)
	results, failed := r.protectedCall(l, 0)
	if failed == nil {
		return results
	}
	l.SetTop(0)
	push(l, handler, failed.value)
	if _, failed = r.protectedCall(l, 1); failed != nil {
		return push(l, lua.LFalse, lua.LString("error in error handling"))
	}
	return push(l, lua.LFalse, l.Get(4))
}

func selectArguments(l *lua.LState) int {
	count := l.GetTop() - 1
	if l.Get(1) == lua.LString("#") {
		return push(l, lua.LNumber(count))
	}
	first := intArg(l, 1)
	if first < 0 {
		first += count + 1
	}
	if first < 1 {
		badArgument(l, 1, "index out of range")
	}
	return max(count-first+1, 0)
}

func unpack(l *lua.LState) int {
	table := tableArg(l)
	first, last := optionalInt(l, 2, 1), optionalInt(l, 3, length(table))
	if last-first+1+l.GetTop() > maxResults {
		raise(l, "too many results to unpack")
	}
	for i := first; i <= last; i++ {
		l.Push(element(table, i))
	}
	return max(last-first+1, 0)
}

func (r *Runtime) next(l *lua.LState) int {
	key, value := r.contents(tableArg(l)).Next(l.Get(2))
	if key == lua.LNil {
		return push(l, lua.LNil)
	}
	return push(l, key, value)
}

func nextIndex(l *lua.LState) int {
	i := intArg(l, 2) + 1
	if value := element(tableArg(l), i); value != lua.LNil {
		return push(l, lua.LNumber(i), value)
	}
	return 0
}

func (r *Runtime) toNumber(l *lua.LState) int {
	base := optionalInt(l, 2, 10)
	if base == 10 {
		switch value := anyArg(l, 1).(type) {
		case lua.LNumber:
			return push(l, l.Get(1))
		case lua.LString:
			r.budget.spendBytes(len(value))
			if n, ok := parseNumber(string(value)); ok {
				return push(l, lua.LNumber(n))
			}
		}
		return push(l, lua.LNil)
	}
	digits := strings.ToLower(strings.Trim(stringArg(l, 1), spaces))
	if base < 2 || base > 36 {
		badArgument(l, 2, "base out of range")
	}
	digits, negative := strings.CutPrefix(strings.TrimPrefix(digits, "+"), "-")
	if base == 16 {
		digits = strings.TrimPrefix(digits, "0x")
	}
	n, err := strconv.ParseUint(digits, base, 64)
	switch {
	case err != nil && n != math.MaxUint64:
		return push(l, lua.LNil)
	case negative:
		n = -n // C's strtoul wraps.
	}
	return push(l, lua.LNumber(n))
}

func toString(l *lua.LState) int {
	value := anyArg(l, 1)
	switch value.(type) {
	case lua.LString:
		return push(l, value)
	case *lua.LTable:
		if method := l.GetMetaField(value, "__tostring"); method != lua.LNil {
			return push(l, call(l, method, value))
		}
	}
	return push(l, lua.LString(plainString(value)))
}

// typeNames are boxed once.
var typeNames = func() (names [lua.LTChannel]lua.LValue) {
	for t := range names {
		names[t] = lua.LString(lua.LValueType(t).String())
	}
	return names
}()

func typeName(l *lua.LState) int { return push(l, typeNames[anyArg(l, 1).Type()]) }

// getMetatable shows none of the metatables that make up the sandbox.
func (r *Runtime) getMetatable(l *lua.LState) int {
	value := anyArg(l, 1)
	if table, ok := value.(*lua.LTable); ok && r.contents(table) == table || value.Type() == lua.LTString {
		return push(l, l.GetMetatable(value))
	}
	return push(l, lua.LNil)
}

func (r *Runtime) setMetatable(l *lua.LState) int {
	table, meta := tableArg(l), l.Get(2)
	if meta.Type() != lua.LTTable && (meta != lua.LNil || l.GetTop() < 2) {
		badArgument(l, 2, "nil or table expected")
	}
	if l.GetMetaField(table, "__metatable") != lua.LNil {
		raise(l, "cannot change a protected metatable")
	}
	r.writable(table).Metatable = meta
	return push(l, table)
}

func (r *Runtime) loadString(l *lua.LState) int {
	source := stringArg(l, 1)
	return r.pushChunk(l, source, optionalString(l, 2, source))
}

func (r *Runtime) load(l *lua.LState) int {
	reader, name := functionArg(l, 1), optionalString(l, 2, "=(load)")
	var source []byte
	for {
		value := call(l, reader)
		piece, ok := asString(value)
		switch {
		case !ok && value != lua.LNil:
			return push(l, lua.LNil, lua.LString("reader function must return a string"))
		case piece == "":
			return r.pushChunk(l, string(source), name)
		}
		source = r.appendText(l, source, piece)
		r.budget.spend(1)
	}
}

func (r *Runtime) pushChunk(l *lua.LState, source, name string) int {
	const shownBytes = 43
	r.budget.spend(len(source))
	firstLine, _, _ := strings.Cut(name[:min(len(name), shownBytes)], "\n")
	switch {
	case strings.HasPrefix(name, "=") || strings.HasPrefix(name, "@"):
		name = firstLine[1:]
	case firstLine != name:
		name = fmt.Sprintf(`[string "%s..."]`, firstLine)
	default:
		name = fmt.Sprintf(`[string "%s"]`, name)
	}
	if err := CheckSize(source, r.host.Limits().ProcessBytes); err != nil {
		abort(err.Error())
	}
	proto, err := compile(source, name)
	if err != nil {
		return push(l, lua.LNil, lua.LString(err.Error()))
	}
	return push(l, r.instantiate(proto, r.scope.env))
}

// collectGarbage only reports: the collector is the whole process's, and runs
// by itself before a script is refused memory.
func (r *Runtime) collectGarbage(l *lua.LState) int {
	switch option := optionalString(l, 1, "collect"); option {
	case "count":
		return push(l, lua.LNumber(heapBytes())/1024)
	case "step":
		return push(l, lua.LTrue)
	case "collect", "stop", "restart", "setpause", "setstepmul":
	default:
		badArgument(l, 1, "invalid option '%s'", option)
	}
	return push(l, lua.LNumber(0))
}

func processClock(l *lua.LState) int {
	var used unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used); err != nil {
		raise(l, "%v", err)
	}
	return push(l, lua.LNumber(used.Nano())/1e9)
}
