package script

import (
	"fmt"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// jsonOptions are cjson's settings. Each script starts with the defaults.
type jsonOptions struct {
	sparseAsObject, sparseRatio, sparseSafe int
	encodeDepth, decodeDepth                int
	precision, keepBuffer                   int
	encodeInvalid, decodeInvalid            int
}

// The values of a switch among the options.
const switchOff, switchOn, switchNull = 0, 1, 2

var defaultJSONOptions = jsonOptions{
	sparseRatio: 2, sparseSafe: 10, encodeDepth: 1000, decodeDepth: 1000,
	precision: numberDigits, keepBuffer: switchOn, decodeInvalid: switchOn,
}

// maxNesting bounds the Go stack, whatever depth a script allows cjson.
const maxNesting = 8000

func (r *Runtime) jsonModule(o *jsonOptions) *lua.LTable {
	module := r.table(library{
		"encode": func(l *lua.LState) int {
			expectOneArgument(l)
			e := jsonEncoder{r, l, o}
			return r.pushText(l, e.value(r.text[:0], l.Get(1), 1))
		},
		"decode": func(l *lua.LState) int {
			expectOneArgument(l)
			return push(l, r.decodeJSON(l, o, stringArg(l, 1)))
		},
		"new": func(l *lua.LState) int {
			fresh := defaultJSONOptions
			return push(l, r.jsonModule(&fresh))
		},
		"encode_sparse_array": func(l *lua.LState) int {
			return push(l, switchOption(l, &o.sparseAsObject, switchOn),
				integerOption(l, 2, &o.sparseRatio, 0, math.MaxInt32), integerOption(l, 3, &o.sparseSafe, 0, math.MaxInt32))
		},
		"encode_max_depth":        func(l *lua.LState) int { return push(l, integerOption(l, 1, &o.encodeDepth, 1, math.MaxInt32)) },
		"decode_max_depth":        func(l *lua.LState) int { return push(l, integerOption(l, 1, &o.decodeDepth, 1, math.MaxInt32)) },
		"encode_number_precision": func(l *lua.LState) int { return push(l, integerOption(l, 1, &o.precision, 1, numberDigits)) },
		"encode_keep_buffer":      func(l *lua.LState) int { return push(l, switchOption(l, &o.keepBuffer, switchOn)) },
		"encode_invalid_numbers":  func(l *lua.LState) int { return push(l, switchOption(l, &o.encodeInvalid, switchNull)) },
		"decode_invalid_numbers":  func(l *lua.LState) int { return push(l, switchOption(l, &o.decodeInvalid, switchOn)) },
	})
	module.RawSetString("null", r.null)
	module.RawSetString("_NAME", lua.LString("cjson"))
	module.RawSetString("_VERSION", lua.LString("2.1.0"))
	return module
}

func expectOneArgument(l *lua.LState) {
	if l.GetTop() != 1 {
		badArgument(l, 1, "expected 1 argument")
	}
}

func integerOption(l *lua.LState, arg int, option *int, low, high int) lua.LValue {
	n := optionalInt(l, arg, *option)
	if n < low || n > high {
		badArgument(l, 1, "expected integer between %d and %d", low, high)
	}
	*option = n
	return lua.LNumber(n)
}

func switchOption(l *lua.LState, option *int, highest int) lua.LValue {
	switch value := l.Get(1); {
	case value == lua.LNil:
	case value == lua.LFalse || value == lua.LString("off"):
		*option = switchOff
	case value == lua.LTrue || value == lua.LString("on"):
		*option = switchOn
	case value == lua.LString("null") && highest == switchNull:
		*option = switchNull
	default:
		badArgument(l, 1, "invalid option '%s'", stringArg(l, 1))
	}
	return [...]lua.LValue{lua.LFalse, lua.LTrue, lua.LString("null")}[*option]
}

type jsonEncoder struct {
	runtime *Runtime
	l       *lua.LState
	options *jsonOptions
}

func (e jsonEncoder) fail(value lua.LValue, reason string) {
	raise(e.l, "Cannot serialise %s: %s", value.Type(), reason)
}

func (e jsonEncoder) value(dst []byte, value lua.LValue, depth int) []byte {
	e.runtime.fit(e.l, len(dst))
	e.runtime.budget.spend(1)
	switch v := value.(type) {
	case lua.LString:
		return e.text(dst, string(v))
	case lua.LNumber:
		return e.number(dst, v)
	case lua.LBool:
		return append(dst, v.String()...)
	case *lua.LNilType, *lua.LUserData:
		return append(dst, "null"...)
	case *lua.LTable:
		if depth > min(e.options.encodeDepth, maxNesting) {
			raise(e.l, "Cannot serialise, excessive nesting (%d)", depth)
		}
		return e.table(dst, v, depth+1)
	}
	e.fail(value, "type not supported")
	return nil
}

func (e jsonEncoder) number(dst []byte, n lua.LNumber) []byte {
	if !isFinite(float64(n)) {
		switch e.options.encodeInvalid {
		case switchOff:
			e.fail(n, "must not be NaN or Inf")
		case switchNull:
			return append(dst, "null"...)
		}
		if math.IsNaN(float64(n)) {
			return append(dst, "nan"...)
		}
	}
	return appendNumber(dst, float64(n), e.options.precision)
}

var jsonEscapes = func() (escapes [256]string) {
	for b := range escapes {
		if inClass(byte(b), 'c') {
			escapes[b] = fmt.Sprintf(`\u%04x`, b)
		}
	}
	for i := range len(escapedBytes) {
		escapes[escapedBytes[i]] = `\` + escapeLetters[i:i+1]
	}
	return escapes
}()

const escapedBytes, escapeLetters = "\"\\/\b\f\n\r\t", `"\/bfnrt`

func (e jsonEncoder) text(dst []byte, text string) []byte {
	dst = append(dst, '"')
	plain := 0
	for i := range len(text) {
		if escape := jsonEscapes[text[i]]; escape != "" {
			dst = append(e.runtime.appendText(e.l, dst, text[plain:i]), escape...)
			plain = i + 1
		}
	}
	return append(e.runtime.appendText(e.l, dst, text[plain:]), '"')
}

func (e jsonEncoder) table(dst []byte, t *lua.LTable, depth int) []byte {
	count, highest := e.runtime.arrayShape(t)
	if o := e.options; o.sparseRatio > 0 && highest > count*o.sparseRatio && highest > o.sparseSafe {
		if o.sparseAsObject == switchOff {
			e.fail(t, "excessively sparse array")
		}
		highest = -1
	}
	if highest > 0 {
		separator := byte('[')
		for i := range highest {
			dst, separator = e.value(append(dst, separator), element(t, i+1), depth), ','
		}
		return append(dst, ']')
	}
	dst = append(dst, '{')
	e.runtime.each(t, func(key, value lua.LValue) bool {
		switch k := key.(type) {
		case lua.LString:
			dst = e.text(dst, string(k))
		case lua.LNumber:
			dst = append(e.number(append(dst, '"'), k), '"')
		default:
			e.fail(key, "table key must be a number or string")
		}
		dst = e.value(append(dst, ':'), value, depth)
		if count--; count > 0 {
			dst = append(dst, ',')
		}
		return true
	})
	return append(dst, '}')
}
