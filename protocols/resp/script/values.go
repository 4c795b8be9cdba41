package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	spaces = " \t\n\v\f\r"
	// numberDigits is the precision of tostring and concatenation.
	numberDigits = 14
)

// parseNumber reads text as Lua 5.1 does, which is with C's strtod.
func parseNumber(text string) (float64, bool) {
	if n, ok := parseDigits(text); ok {
		return n, true
	}
	text = strings.Trim(cString(text), spaces)
	if strings.Contains(text, "_") {
		return 0, false
	}
	if strings.ContainsAny(text, "xX") && !strings.ContainsAny(text, "pP") {
		text += "p0"
	}
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil || math.IsInf(f, 0)
}

func parseDigits(text string) (float64, bool) {
	if len(text) == 0 || len(text) > 18 {
		return 0, false
	}
	var n int64
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return float64(n), true
}

// appendNumber prints f as C's %.*g does.
func appendNumber(dst []byte, f float64, digits int) []byte {
	switch {
	case f != 0 && f == math.Trunc(f) && math.Abs(f) < math.Pow10(digits):
		return strconv.AppendInt(dst, int64(f), 10)
	case !isFinite(f):
		return append(dst, nonFinite(f)...)
	}
	return strconv.AppendFloat(dst, f, 'g', digits, 64)
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func nonFinite(f float64) string {
	name := "-inf"
	if math.IsNaN(f) {
		name = "-nan"
	}
	if math.Signbit(f) {
		return name
	}
	return name[1:]
}

// truncate converts as x86-64 does, on every machine: what does not fit is the
// smallest integer.
func truncate(f float64) int64 {
	if f >= -(1<<63) && f < 1<<63 {
		return int64(f)
	}
	return math.MinInt64
}

// truncateUnsigned also takes the upper half of the unsigned range.
func truncateUnsigned(f float64) uint64 {
	if f >= 1<<63 && f < 1<<64 {
		return uint64(f)
	}
	return uint64(truncate(f))
}

// asNumber applies Lua's coercion of strings to numbers.
func asNumber(v lua.LValue) (float64, bool) {
	switch v := v.(type) {
	case lua.LNumber:
		return float64(v), true
	case lua.LString:
		return parseNumber(string(v))
	}
	return 0, false
}

// asString applies Lua's coercion of numbers to strings.
func asString(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		var scratch [24]byte
		return string(appendNumber(scratch[:0], float64(v), numberDigits)), true
	}
	return "", false
}

// plainString is tostring without metamethods.
func plainString(v lua.LValue) string {
	if text, ok := asString(v); ok {
		return text
	}
	if v.Type() == lua.LTUserData {
		return "userdata: (nil)" // cjson.null is the only one.
	}
	return v.String()
}

func push(l *lua.LState, values ...lua.LValue) int {
	for _, v := range values {
		l.Push(v)
	}
	return len(values)
}

// maxResults is how many values a library function may return, as in Redis.
const maxResults = 8000

func badArgument(l *lua.LState, n int, format string, args ...any) {
	name := "?"
	if frame, ok := l.GetStack(0); ok {
		if _, err := l.GetInfo("n", frame, nil); err == nil && !strings.ContainsAny(frame.Name, " (") {
			name = frame.Name
		}
	}
	raise(l, "bad argument #%d to '%s' (%s)", n, name, fmt.Sprintf(format, args...))
}

func wrongType(l *lua.LState, n int, expected string) {
	got := "no value"
	if n <= l.GetTop() {
		got = l.Get(n).Type().String()
	}
	badArgument(l, n, "%s expected, got %s", expected, got)
}

func anyArg(l *lua.LState, n int) lua.LValue {
	if n > l.GetTop() {
		badArgument(l, n, "value expected")
	}
	return l.Get(n)
}

func stringArg(l *lua.LState, n int) string {
	text, ok := asString(l.Get(n))
	if !ok {
		wrongType(l, n, "string")
	}
	return text
}

func optionalString(l *lua.LState, n int, fallback string) string {
	if l.Get(n) == lua.LNil {
		return fallback
	}
	return stringArg(l, n)
}

func numberArg(l *lua.LState, n int) float64 {
	f, ok := asNumber(l.Get(n))
	if !ok {
		wrongType(l, n, "number")
	}
	return f
}

// intArg clamps its result, so that sums of positions cannot overflow.
func intArg(l *lua.LState, n int) int {
	return int(min(max(truncate(numberArg(l, n)), -1<<53), 1<<53))
}

func optionalInt(l *lua.LState, n, fallback int) int {
	if l.Get(n) == lua.LNil {
		return fallback
	}
	return intArg(l, n)
}

// tableArg returns the first argument.
func tableArg(l *lua.LState) *lua.LTable {
	table, ok := l.Get(1).(*lua.LTable)
	if !ok {
		wrongType(l, 1, "table")
	}
	return table
}

func functionArg(l *lua.LState, n int) *lua.LFunction {
	function, ok := l.Get(n).(*lua.LFunction)
	if !ok {
		wrongType(l, n, "function")
	}
	return function
}
