package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures     = 32
	maxPatternDepth = 5000
	noMatch         = -1

	// A capture's end, while it has none.
	captureOpen     = -1
	capturePosition = -2
)

// A matcher runs a Lua pattern by backtracking. That can take exponential time,
// so every step is charged to the budget and the script stays killable.
type matcher struct {
	l             *lua.LState
	budget        *budget
	text, pattern string
	anchored      bool
	depth         int
	captured      int
	captures      [maxCaptures]struct{ start, end int32 }
}

func (r *Runtime) newMatcher(l *lua.LState) matcher {
	return matcher{l: l, budget: &r.budget, text: stringArg(l, 1), pattern: stringArg(l, 2)}
}

func (m *matcher) readAnchor() { m.pattern, m.anchored = strings.CutPrefix(m.pattern, "^") }

// find returns the first match that starts at or after from.
func (m *matcher) find(from int) (start, end int) {
	for start = from; start <= len(m.text); start++ {
		m.captured, m.depth = 0, 0
		if end = m.match(start, m.pattern); end != noMatch || m.anchored {
			return start, end
		}
	}
	return 0, noMatch
}

// match returns where pattern stops matching the text from at, or noMatch.
func (m *matcher) match(at int, pattern string) int {
	if m.depth++; m.depth > maxPatternDepth {
		raise(m.l, "pattern too complex")
	}
	end := m.matchItems(at, pattern)
	m.depth--
	return end
}

func (m *matcher) matchItems(at int, pattern string) int {
	for at != noMatch && pattern != "" {
		m.budget.spend(1)
		switch {
		case strings.HasPrefix(pattern, "()"):
			return m.openCapture(at, pattern[2:], capturePosition)
		case pattern[0] == '(':
			return m.openCapture(at, pattern[1:], captureOpen)
		case pattern[0] == ')':
			return m.closeCapture(at, pattern[1:])
		case pattern == "$":
			return only(at, at == len(m.text))
		case pattern[0] == '%' && len(pattern) > 1 && (pattern[1] == 'b' || pattern[1] == 'f' || inClass(pattern[1], 'd')):
			at, pattern = m.matchSpecial(at, pattern[1], pattern[2:])
			continue
		}
		item, rest := m.cutItem(pattern)
		here := m.itemAt(item, at)
		if rest == "" || !strings.ContainsAny(rest[:1], "*+-?") {
			at, pattern = only(at+1, here), rest
			continue
		}
		switch pattern = rest[1:]; {
		case rest[0] == '-':
			return m.matchFewest(at, item, pattern)
		case rest[0] == '+' && !here:
			return noMatch
		case rest[0] == '+':
			return m.matchMost(at+1, item, pattern)
		case rest[0] == '*':
			return m.matchMost(at, item, pattern)
		case here:
			if end := m.match(at+1, pattern); end != noMatch {
				return end
			}
		}
	}
	return at
}

func only(at int, matched bool) int {
	if matched {
		return at
	}
	return noMatch
}

func (m *matcher) matchMost(at int, item, rest string) int {
	last := at
	for m.itemAt(item, last) {
		m.budget.spend(1)
		last++
	}
	for ; last >= at; last-- {
		if end := m.match(last, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) matchFewest(at int, item, rest string) int {
	for ; ; at++ {
		if end := m.match(at, rest); end != noMatch || !m.itemAt(item, at) {
			return end
		}
	}
}

// matchSpecial matches %b, %f or a back reference, and returns the pattern that follows it.
func (m *matcher) matchSpecial(at int, kind byte, pattern string) (end int, rest string) {
	switch kind {
	case 'b':
		if len(pattern) < 2 {
			raise(m.l, "unbalanced pattern")
		}
		return m.matchBalanced(at, pattern[0], pattern[1]), pattern[2:]
	case 'f':
		if !strings.HasPrefix(pattern, "[") {
			raise(m.l, "missing '[' after '%%f' in pattern")
		}
		set, rest := m.cutItem(pattern)
		return only(at, !inSet(m.byteAt(at-1), set) && inSet(m.byteAt(at), set)), rest
	}
	i := int(kind) - '1'
	if i < 0 || i >= m.captured || m.captures[i].end == captureOpen {
		raise(m.l, "invalid capture index")
	}
	earlier, isText := m.capture(i, 0, 0).(lua.LString)
	m.budget.spendBytes(len(earlier))
	return only(at+len(earlier), isText && strings.HasPrefix(m.text[at:], string(earlier))), pattern
}

func (m *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(m.text) {
		return 0
	}
	return m.text[at]
}

func (m *matcher) matchBalanced(at int, opener, closer byte) int {
	if at >= len(m.text) || m.text[at] != opener {
		return noMatch
	}
	for open := 1; at+1 < len(m.text); {
		m.budget.spend(1)
		switch at++; m.text[at] {
		case closer:
			if open--; open == 0 {
				return at + 1
			}
		case opener:
			open++
		}
	}
	return noMatch
}

func (m *matcher) openCapture(at int, rest string, kind int32) int {
	if m.captured == maxCaptures {
		raise(m.l, "too many captures")
	}
	m.captures[m.captured].start, m.captures[m.captured].end = int32(at), kind
	m.captured++
	end := m.match(at, rest)
	if end == noMatch {
		m.captured--
	}
	return end
}

func (m *matcher) closeCapture(at int, rest string) int {
	i := m.captured - 1
	for i >= 0 && m.captures[i].end != captureOpen {
		i--
	}
	if i < 0 {
		raise(m.l, "invalid pattern capture")
	}
	m.captures[i].end = int32(at)
	end := m.match(at, rest)
	if end == noMatch {
		m.captures[i].end = captureOpen
	}
	return end
}

// capture returns one capture. A pattern without any captures its whole match.
func (m *matcher) capture(i, start, end int) lua.LValue {
	switch {
	case i == 0 && m.captured == 0:
		return lua.LString(m.text[start:end])
	case i >= m.captured:
		raise(m.l, "invalid capture index")
	case m.captures[i].end == captureOpen:
		raise(m.l, "unfinished capture")
	case m.captures[i].end == capturePosition:
		return lua.LNumber(m.captures[i].start + 1)
	}
	return lua.LString(m.text[m.captures[i].start:m.captures[i].end])
}

func (m *matcher) pushCaptures(start, end int) int {
	count := max(m.captured, 1)
	for i := range count {
		m.l.Push(m.capture(i, start, end))
	}
	return count
}

// cutItem splits off what matches one byte: itself, a dot, an escape or a set.
func (m *matcher) cutItem(pattern string) (item, rest string) {
	size := 1
	switch pattern[0] {
	case '%':
		if size++; len(pattern) < size {
			raise(m.l, "malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			size++
		}
		for first := size; size >= len(pattern) || pattern[size] != ']' || size == first; size++ {
			if size >= len(pattern) {
				raise(m.l, "malformed pattern (missing ']')")
			}
			if pattern[size] == '%' {
				size++
			}
		}
		size++
		m.budget.spendBytes(size)
	}
	return pattern[:size], pattern[size:]
}

func (m *matcher) itemAt(item string, at int) bool {
	if at >= len(m.text) {
		return false
	}
	switch b := m.text[at]; item[0] {
	case '.':
		return true
	case '%':
		return inClass(b, item[1])
	case '[':
		return inSet(b, item)
	default:
		return item[0] == b
	}
}

// inSet takes a set with its brackets.
func inSet(b byte, set string) bool {
	set, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for set != "" {
		found, size := set[0] == b, 1
		switch {
		case set[0] == '%' && len(set) > 1:
			found, size = inClass(b, set[1]), 2
		case len(set) > 2 && set[1] == '-':
			found, size = set[0] <= b && b <= set[2], 3
		}
		if found {
			return !negated
		}
		set = set[size:]
	}
	return negated
}

// inClass tests b against the letter of a class such as %d, in the C locale.
func inClass(b, class byte) bool {
	const lowerCase = 'a' - 'A'
	letter, digit := (b|lowerCase)-'a' < 26, b-'0' < 10
	var in bool
	switch class | lowerCase {
	case 'a':
		in = letter
	case 'c':
		in = b < ' ' || b == 0x7f
	case 'd':
		in = digit
	case 'l':
		in = b-'a' < 26
	case 'p':
		in = b > ' ' && b < 0x7f && !letter && !digit
	case 's':
		in = b == ' ' || b-'\t' < 5
	case 'u':
		in = b-'A' < 26
	case 'w':
		in = letter || digit
	case 'x':
		in = digit || (b|lowerCase)-'a' < 6
	case 'z':
		in = b == 0
	default:
		return b == class
	}
	return in == (class&lowerCase != 0)
}
