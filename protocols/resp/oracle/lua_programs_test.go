package oracle

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A programWriter makes random programs that exercise the compiler: nested
// operators, closures, assignments and control flow over a few variables.
type programWriter struct {
	*rand.Rand
	names []string
}

func randomProgram(seed uint64) string {
	w := programWriter{Rand: rand.New(rand.NewPCG(seed, 0)), names: []string{"a", "b", "p", "q"}}
	return `local log, t, kept = {}, {1, 2, x = 3}, {}
local function show(v) return type(v) == 'table' and 'table' .. tostring(type(v[1])) or tostring(v) end
local function note(...) for i = 1, select('#', ...) do log[#log + 1] = show((select(i, ...))) end return ... end
local function num(v) return type(v) == 'number' and v or 1 end
local function two(x, y) return y, x end
function t:method(x) return x, self.x end
local a, b = 1, 'b'
local function main(p, q)
` + w.block(3, false) + `
note(a, b, p, q) end
main(false, 7)
for _, f in ipairs(kept) do note(f()) end
note(a, b, t[1], t[2], t.x)
return table.concat(log, ' ')`
}

// expand fills in a template picked at random: E is an expression, N one that
// is a number, V a variable and P a place to assign.
func (w *programWriter) expand(depth int, templates ...string) string {
	var out strings.Builder
	for _, symbol := range templates[w.IntN(len(templates))] {
		switch symbol {
		case 'E':
			out.WriteString(w.expression(depth - 1))
		case 'N':
			out.WriteString(w.expand(depth, "num(E)", "2", "num(V)", "#show(E)"))
		case 'V':
			out.WriteString(w.names[w.IntN(len(w.names))])
		case 'P':
			out.WriteString(w.expand(depth, "V", "V", "V", "t.x", "t[1]", "t[V and 1 or 2]"))
		default:
			out.WriteRune(symbol)
		}
	}
	return out.String()
}

func (w *programWriter) expression(depth int) string {
	if depth <= 0 {
		return w.expand(0, "V", "V", "V", "V", "nil", "true", "false", "3", "'s'", "t.x", "t[2]")
	}
	return w.expand(depth, "V", "E and E", "E or E", "(E and E or E)", "(E or E) and E", "not (E)", "(E) == (E)", "V ~= V",
		"(N < N)", "(N >= N)", "N + N", "N - N", "(show(E) .. N .. 'x'):len()", "note(E)", "two(E, E)", "(two(E, E))",
		"t:method(E)", "{E, E}", "({E, k = E}).k", "(function(...) return E, ... end)(E)", "select('#', E, E)", "nil", "true")
}

func (w *programWriter) block(depth int, inLoop bool) string {
	outer := w.names
	defer func() { w.names = outer }()
	var out strings.Builder
	for range 1 + w.IntN(4) {
		out.WriteString(w.statement(depth, inLoop) + ";\n")
	}
	return out.String()
}

func (w *programWriter) statement(depth int, inLoop bool) string {
	kinds := 13
	if depth == 0 {
		kinds = 6
	}
	switch w.IntN(kinds) {
	case 0, 1:
		return w.expand(3, "P = E", "P = E", "a, b = E, E", "q, t.x, p = E, E", "p, q = q, p", "P = E, E")
	case 2:
		name := fmt.Sprint("v", len(w.names))
		declaration := "local " + name + w.expand(3, " = E", " = E", "", ", _ = E", " = E, E")
		w.names = append(w.names[:len(w.names):len(w.names)], name)
		return declaration
	case 3:
		return w.expand(3, "note(E, E)", "note(V, V)")
	case 4:
		return w.expand(2, "kept[#kept + 1] = function() return V, E end", "kept[#kept + 1] = function() V = E return V end")
	case 5:
		if inLoop {
			return w.expand(2, "if E then break end", "if E then do break end end")
		}
		return w.expand(2, "note((pcall(function() V = E error(V) end)))", "pcall(function() return V.x.y end)")
	case 6, 7:
		return w.expand(3, "if E then\n") + w.block(depth-1, inLoop) + w.expand(3, "else\n", "elseif E then\n") + w.block(depth-1, inLoop) + "end"
	case 8:
		return w.expand(1, "for i = 1, 2 do\n", "for k, v in ipairs{1, E} do\n", "for k in ('ab'):gmatch('.') do\n") + w.block(depth-1, true) + "end"
	case 9:
		return w.expand(2, "do local n = 0 while n < 2 and (E) do n = n + 1\n") + w.block(depth-1, true) + "end end"
	case 10:
		return "do local n = 0 repeat n = n + 1\n" + w.block(depth-1, true) + w.expand(2, "until n > 1 or E end")
	case 11:
		return "do\n" + w.block(depth-1, inLoop) + "end"
	}
	return "note((function(p, q)\n" + w.block(depth-1, false) + w.expand(2, "return E end)(E, E))")
}
