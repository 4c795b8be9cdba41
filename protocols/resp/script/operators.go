package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// Rewritten code calls these in place of operators that the virtual machine
// gets wrong. They are upvalues under names that no script can spell.
const (
	opConcat   = "(concat)"
	opLength   = "(length)"
	opForBound = "(for bound)"
	opExtend   = "(extend)"
)

var operatorNames = []string{opConcat, opLength, opForBound, opExtend}

// operatorFunctions is in the order of operatorNames.
func (r *Runtime) operatorFunctions() []lua.LValue {
	function := r.root.NewFunction
	return []lua.LValue{function(r.concat), function(lengthOf), function(forBound), function(extend)}
}

// concat joins its arguments, which are the operands of a chain of "..".
func (r *Runtime) concat(l *lua.LState) int {
	built := r.text[:0]
	for i := range l.GetTop() {
		switch operand := l.Get(i + 1).(type) {
		case lua.LString:
			built = r.appendText(l, built, string(operand))
		case lua.LNumber:
			built = appendNumber(built, float64(operand), numberDigits)
		default:
			return r.concatPairwise(l)
		}
	}
	return r.pushText(l, built)
}

func (r *Runtime) concatPairwise(l *lua.LState) int {
	right := l.Get(-1)
	for i := l.GetTop() - 1; i > 0; i-- {
		left := l.Get(i)
		leftText, leftOK := asString(left)
		rightText, rightOK := asString(right)
		if leftOK && rightOK {
			r.allocate(l, len(leftText)+len(rightText))
			right = lua.LString(leftText + rightText)
			continue
		}
		culprit := left
		if leftOK {
			culprit = right
		}
		right = callTableMethod(l, "__concat", left, right, "concatenate", culprit)
	}
	return push(l, right)
}

// callTableMethod applies a binary metamethod of either operand, or blames culprit.
func callTableMethod(l *lua.LState, event string, left, right lua.LValue, verb string, culprit lua.LValue) lua.LValue {
	for _, operand := range [...]lua.LValue{left, right} {
		if method := l.GetMetaField(operand, event); method != lua.LNil && operand.Type() == lua.LTTable {
			return call(l, method, left, right)
		}
	}
	raise(l, "attempt to %s a %s value", verb, culprit.Type())
	return nil
}

func lengthOf(l *lua.LState) int {
	switch operand := l.Get(1).(type) {
	case lua.LString:
		return push(l, lua.LNumber(len(operand)))
	case *lua.LTable:
		return push(l, lua.LNumber(length(operand)))
	default:
		raise(l, "attempt to get length of a %s value", operand.Type())
		return 0
	}
}

// forBound lets a numeric loop run up to a string, as in "for i = 1, ARGV[1]".
func forBound(l *lua.LState) int {
	if _, ok := l.Get(2).(lua.LNumber); ok {
		return 1
	}
	bound, ok := asNumber(l.Get(2))
	if !ok {
		raise(l, "'for' %s must be a number", l.Get(1))
	}
	return push(l, lua.LNumber(bound))
}

// extend(table, count, ...) stores its remaining arguments after index count.
func extend(l *lua.LState) int {
	table, count := tableArg(l), intArg(l, 2)
	for i := 3; i <= l.GetTop(); i++ {
		table.RawSetInt(count+i-2, l.Get(i))
	}
	return push(l, table)
}

var arithmetic = map[string]func(a, b float64) float64{
	"__add": func(a, b float64) float64 { return a + b },
	"__sub": func(a, b float64) float64 { return a - b },
	"__mul": func(a, b float64) float64 { return a * b },
	"__div": func(a, b float64) float64 { return a / b },
	"__mod": func(a, b float64) float64 { return a - math.Floor(a/b)*b },
	"__pow": math.Pow,
}

// setTypeMetatables gives strings their methods. It also takes over arithmetic
// on strings, which the virtual machine would read by Go's rules ("010" as 8),
// and the errors for which it does not name the type.
func (r *Runtime) setTypeMetatables(stringMethods *lua.LTable) {
	events := library{
		"__call": func(l *lua.LState) int {
			raise(l, "attempt to call a %s value", l.Get(1).Type())
			return 0
		},
		"__unm": func(l *lua.LState) int {
			n, ok := asNumber(l.Get(1))
			if !ok {
				raise(l, "attempt to perform arithmetic on a %s value", l.Get(1).Type())
			}
			return push(l, lua.LNumber(-n))
		},
	}
	others := r.table(events)
	for _, sample := range []lua.LValue{lua.LNil, lua.LTrue, lua.LNumber(0), r.null, r.operators[0]} {
		r.root.SetMetatable(sample, others)
	}
	for event, apply := range arithmetic {
		events[event] = func(l *lua.LState) int {
			left, right := l.Get(1), l.Get(2)
			a, leftOK := asNumber(left)
			b, rightOK := asNumber(right)
			if leftOK && rightOK {
				return push(l, lua.LNumber(apply(a, b)))
			}
			culprit := left
			if leftOK {
				culprit = right
			}
			return push(l, callTableMethod(l, event, left, right, "perform arithmetic on", culprit))
		}
	}
	meta := r.table(events)
	meta.RawSetString("__index", r.contents(stringMethods))
	meta.RawSetString("__metatable", r.seal(field("__index", stringMethods)))
	r.root.SetMetatable(lua.LString(""), meta)
}
