package script

import (
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (r *Runtime) stringLibrary() library {
	return library{
		"byte": stringBytes, "char": r.stringFromBytes, "rep": r.stringRepeat, "sub": substring,
		"format": r.format, "gsub": r.substitute, "gmatch": r.matchAll, "gfind": r.matchAll,

		"len":     func(l *lua.LState) int { return push(l, lua.LNumber(len(stringArg(l, 1)))) },
		"find":    func(l *lua.LState) int { return r.search(l, true) },
		"match":   func(l *lua.LState) int { return r.search(l, false) },
		"lower":   r.transform(func(text []byte) { flipCase(text, 'u') }),
		"upper":   r.transform(func(text []byte) { flipCase(text, 'l') }),
		"reverse": r.transform(slices.Reverse[[]byte]),
	}
}

func (r *Runtime) transform(change func([]byte)) lua.LGFunction {
	return func(l *lua.LState) int {
		r.text = append(r.text[:0], stringArg(l, 1)...)
		change(r.text)
		return r.pushText(l, r.text)
	}
}

// flipCase changes only ASCII letters, of the given class: strings are bytes.
func flipCase(text []byte, class byte) {
	for i, b := range text {
		if inClass(b, class) {
			text[i] ^= 'a' - 'A'
		}
	}
}

// fromStart turns a position that may count from the end into one from the start.
func fromStart(position, size int) int {
	if position < 0 {
		return max(position+size+1, 0)
	}
	return position
}

func slice(text string, first, last int) string {
	first, last = max(fromStart(first, len(text)), 1), min(fromStart(last, len(text)), len(text))
	if first > last {
		return ""
	}
	return text[first-1 : last]
}

func substring(l *lua.LState) int {
	return push(l, lua.LString(slice(stringArg(l, 1), intArg(l, 2), optionalInt(l, 3, -1))))
}

func stringBytes(l *lua.LState) int {
	text, first := stringArg(l, 1), optionalInt(l, 2, 1)
	text = slice(text, first, optionalInt(l, 3, first))
	if len(text)+l.GetTop() > maxResults {
		raise(l, "stack overflow (string slice too long)")
	}
	for i := range len(text) {
		l.Push(lua.LNumber(text[i]))
	}
	return len(text)
}

func (r *Runtime) stringFromBytes(l *lua.LState) int {
	built := r.text[:0]
	for i := 1; i <= l.GetTop(); i++ {
		b := intArg(l, i)
		if b != int(byte(b)) {
			badArgument(l, i, "invalid value")
		}
		built = append(built, byte(b))
	}
	return r.pushText(l, built)
}

func (r *Runtime) stringRepeat(l *lua.LState) int {
	text, count := stringArg(l, 1), min(max(intArg(l, 2), 0), 1<<32)
	r.fit(l, min(len(text), 1<<30)*count)
	r.allocate(l, len(text)*count)
	return push(l, lua.LString(strings.Repeat(text, count)))
}

// search is string.find and string.match.
func (r *Runtime) search(l *lua.LState, wantPosition bool) int {
	m := r.newMatcher(l)
	start := min(max(fromStart(optionalInt(l, 3, 1), len(m.text))-1, 0), len(m.text))
	if wantPosition && (lua.LVAsBool(l.Get(4)) || !strings.ContainsAny(m.pattern, "^$*+?.([%-")) {
		r.budget.spendBytes(len(m.text) - start)
		found := strings.Index(m.text[start:], m.pattern)
		if found < 0 {
			return push(l, lua.LNil)
		}
		return push(l, lua.LNumber(start+found+1), lua.LNumber(start+found+len(m.pattern)))
	}
	m.readAnchor()
	start, end := m.find(start)
	switch {
	case end == noMatch:
		return push(l, lua.LNil)
	case !wantPosition:
		return m.pushCaptures(start, end)
	}
	results := push(l, lua.LNumber(start+1), lua.LNumber(end))
	if m.captured > 0 {
		results += m.pushCaptures(start, end)
	}
	return results
}

func (r *Runtime) matchAll(l *lua.LState) int {
	m, next := r.newMatcher(l), 0
	return push(l, l.NewFunction(func(l *lua.LState) int {
		m.l = l
		start, end := m.find(next)
		if end == noMatch {
			return 0
		}
		next = max(end, start+1)
		return m.pushCaptures(start, end)
	}))
}

// substitute is string.gsub. It has a buffer of its own, as it may call Lua.
func (r *Runtime) substitute(l *lua.LState) int {
	m, with := r.newMatcher(l), l.Get(3)
	limit := optionalInt(l, 4, len(m.text)+1)
	template, isTemplate := asString(with)
	if !isTemplate && with.Type() != lua.LTTable && with.Type() != lua.LTFunction {
		badArgument(l, 3, "string/function/table expected")
	}
	if m.readAnchor(); m.anchored {
		limit = min(limit, 1)
	}
	var built []byte
	copied, count := 0, 0
	for next := 0; count < limit; count++ {
		start, end := m.find(next)
		if end == noMatch {
			break
		}
		built = r.appendText(l, built, m.text[copied:start])
		if isTemplate {
			built = r.expand(&m, built, template, start, end)
		} else {
			built = r.appendText(l, built, m.lookUp(with, start, end))
		}
		copied, next = end, max(end, start+1)
	}
	return r.pushText(l, r.appendText(l, built, m.text[copied:])) + push(l, lua.LNumber(count))
}

// expand appends a replacement in which %0 to %9 stand for captures.
func (r *Runtime) expand(m *matcher, dst []byte, template string, start, end int) []byte {
	for {
		literal, rest, found := strings.Cut(template, "%")
		dst = r.appendText(m.l, dst, literal)
		r.budget.spend(1)
		switch {
		case !found:
			return dst
		case rest == "":
			return append(dst, 0) // Lua 5.1 takes the terminator for the escaped byte.
		case rest[0] == '0':
			dst = r.appendText(m.l, dst, m.text[start:end])
		case inClass(rest[0], 'd'):
			text, _ := asString(m.capture(int(rest[0]-'1'), start, end))
			dst = r.appendText(m.l, dst, text)
		default:
			dst = append(dst, rest[0])
		}
		template = rest[1:]
	}
}

// lookUp asks a table or a function for a match's replacement.
func (m *matcher) lookUp(with lua.LValue, start, end int) string {
	l := m.l
	var value lua.LValue
	if with.Type() == lua.LTTable {
		value = l.GetTable(with, m.capture(0, start, end))
	} else {
		l.Push(with)
		l.Call(m.pushCaptures(start, end), 1)
		value = l.Get(-1)
		l.Pop(1)
	}
	if lua.LVIsFalse(value) {
		return m.text[start:end]
	}
	text, ok := asString(value)
	if !ok {
		raise(l, "invalid replacement value (a %s)", value.Type())
	}
	return text
}
