package script

import (
	"maps"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"
)

const readOnlyMessage = "Attempt to modify a readonly table"

// A scope is a set of globals: that of scripts, or that of functions.
type scope struct {
	env     *lua.LTable // The sealed table that code sees.
	globals *lua.LTable
}

type library map[string]lua.LGFunction

func (r *Runtime) table(functions library) *lua.LTable {
	table := newRecord()
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		table.RawSetString(name, r.root.NewFunction(functions[name]))
	}
	return table
}

// seal returns an empty table through which contents can be read but not
// changed. The raw functions of the library know such tables by r.sealed.
func (r *Runtime) seal(contents *lua.LTable) *lua.LTable {
	meta := r.table(library{"__newindex": func(l *lua.LState) int {
		raise(l, readOnlyMessage)
		return 0
	}})
	meta.RawSetString("__index", contents)
	front := newRecord()
	front.Metatable = meta
	r.sealed[front] = contents
	return front
}

// contents sees through a seal.
func (r *Runtime) contents(t *lua.LTable) *lua.LTable {
	if t.Metatable != lua.LNil {
		if contents, ok := r.sealed[t]; ok {
			return contents
		}
	}
	return t
}

func (r *Runtime) writable(t *lua.LTable) *lua.LTable {
	if r.contents(t) != t {
		refuse("ERR " + readOnlyMessage)
	}
	return t
}

// strict makes it an error to read a name that globals lacks.
func (r *Runtime) strict(globals *lua.LTable) *lua.LTable {
	globals.Metatable = r.table(library{"__index": func(l *lua.LState) int {
		name, ok := asString(l.Get(2))
		if !ok {
			raise(l, "Second argument to luaProtectedTableError must be a string or number")
		}
		raise(l, "Script attempted to access nonexistent global variable '%s'", name)
		return 0
	}})
	return globals
}

func (r *Runtime) buildSandbox() {
	r.null = r.root.NewUserData()
	r.operators = r.operatorFunctions()

	text := r.seal(r.table(r.stringLibrary()))
	r.setTypeMetatables(text)
	maths := r.table(r.mathLibrary())
	maths.RawSetString("pi", lua.LNumber(math.Pi))
	maths.RawSetString("huge", lua.LNumber(math.Inf(1)))
	shared := []struct {
		name  string
		value lua.LValue
	}{
		{"_VERSION", lua.LString("Lua 5.1")},
		{"string", text},
		{"math", r.seal(maths)},
		{"table", r.seal(r.table(r.tableLibrary()))},
		{"coroutine", r.seal(r.table(r.coroutineLibrary()))},
		{"os", r.seal(r.table(library{"clock": processClock}))},
		{"cjson", r.seal(r.jsonModule(&r.json))},
		{"cmsgpack", r.seal(r.table(r.msgpackLibrary()))},
		{"struct", r.seal(r.table(r.structLibrary()))},
		{"bit", r.seal(r.table(bitLibrary()))},
	}
	newScope := func(redis *lua.LTable) scope {
		globals := r.strict(r.table(r.baseLibrary()))
		for _, global := range shared {
			globals.RawSetString(global.name, global.value)
		}
		env := r.seal(globals)
		globals.RawSetString("_G", env)
		globals.RawSetString("redis", r.seal(redis))
		return scope{env, globals}
	}
	r.evalScope = newScope(r.redisTable(r.commandAPI(), evalOnlyAPI()))
	r.keys, r.argv = r.newArgumentTable("KEYS"), r.newArgumentTable("ARGV")
	r.functionScope = newScope(r.redisTable(r.commandAPI()))
	r.loadingAPI = r.strict(field("redis", r.seal(r.strict(r.redisTable(library{"register_function": r.registerFunction})))))
}

// expose chooses the globals that a scope's code sees.
func (s *scope) expose(globals *lua.LTable) {
	s.env.Metatable.(*lua.LTable).RawSetString("__index", globals)
}
