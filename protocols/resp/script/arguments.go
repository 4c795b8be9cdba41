package script

import lua "github.com/yuin/gopher-lua"

const usualArguments = 16

// An argumentTable is KEYS or ARGV. No script outlives its run, so one table
// serves them all, and compiled code can refer to it as a constant.
type argumentTable struct {
	*lua.LTable
	// blank is the table before any use. Copying it back undoes all that a script
	// can do to a table, and keeps the array's memory.
	blank lua.LTable
	// last are the strings of the run before. Most come again, such as a limit or
	// a queue's keys, and then need no allocation.
	last [usualArguments]lua.LValue
}

func (r *Runtime) newArgumentTable(name string) argumentTable {
	t := argumentTable{LTable: new(lua.LTable)}
	t.renew(r)
	r.evalScope.globals.RawSetString(name, t.LTable)
	return t
}

// renew lets go of all that the table has held.
func (t *argumentTable) renew(r *Runtime) {
	*t = argumentTable{LTable: t.LTable, blank: *r.newArray(usualArguments)}
	*t.LTable = t.blank
}

// fill sets the table for a run, and reports whether it is too large to keep afterwards.
func (t *argumentTable) fill(r *Runtime, items [][]byte) (large bool) {
	*t.LTable = t.blank
	if len(items) > usualArguments {
		r.setStrings(t.LTable, items)
		return true
	}
	for i, item := range items {
		if last, ok := t.last[i].(lua.LString); !ok || string(last) != string(item) {
			t.last[i] = lua.LString(item)
		}
		t.RawSetInt(i+1, t.last[i])
		large = large || len(item) > retainedBytes/usualArguments
	}
	return large
}

// setStrings copies strings into an empty Lua array, all in one allocation.
func (r *Runtime) setStrings(table *lua.LTable, items [][]byte) *lua.LTable {
	r.text = r.text[:0]
	for _, item := range items {
		r.text = append(r.text, item...)
	}
	joined := string(r.text)
	for i, item := range items {
		table.RawSetInt(i+1, lua.LString(joined[:len(item)]))
		joined = joined[len(item):]
	}
	return table
}
