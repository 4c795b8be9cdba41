package script

import lua "github.com/yuin/gopher-lua"

// An argumentTable is KEYS or ARGV. No script outlives its run, so one table
// serves them all, and compiled code can refer to it as a constant.
type argumentTable struct {
	*lua.LTable
	// blank is the table before any use. Copying it back undoes all that a script
	// can do to a table, and keeps the array's memory.
	blank lua.LTable
}

func (r *Runtime) newArgumentTable(name string) argumentTable {
	t := argumentTable{LTable: new(lua.LTable)}
	t.renew(r)
	r.evalScope.globals.RawSetString(name, t.LTable)
	return t
}

// renew lets go of all that the table has held.
func (t *argumentTable) renew(r *Runtime) {
	const usualArguments = 16
	t.blank = *r.newArray(usualArguments)
	*t.LTable = t.blank
}

func (t *argumentTable) fill(r *Runtime, items [][]byte) {
	*t.LTable = t.blank
	r.setStrings(t.LTable, items)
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
