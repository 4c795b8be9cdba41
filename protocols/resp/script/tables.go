package script

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
)

// arraySlots is where a table's array part ends and its hash part takes over.
// gopher-lua fills every slot below an index that it stores in the array, so
// with its own limit t[userID] = true could take a gigabyte. Its notion of
// length stops there too, hence length and element.
const arraySlots = 1 << 17

func init() { lua.MaxArrayIndex = arraySlots }

func (r *Runtime) newArray(capacity int) *lua.LTable {
	return r.root.CreateTable(min(capacity, arraySlots), 0)
}

// newRecord makes a table for a few named fields.
func newRecord() *lua.LTable { return (*lua.LState)(nil).CreateTable(0, 1) }

func field(name string, value lua.LValue) *lua.LTable {
	table := newRecord()
	table.RawSetString(name, value)
	return table
}

func element(t *lua.LTable, i int) lua.LValue {
	if i > 0 && i < arraySlots {
		return t.RawGetInt(i)
	}
	return t.RawGetH(lua.LNumber(i))
}

func length(t *lua.LTable) int {
	present := t.Len()
	if present < arraySlots-1 {
		return present
	}
	absent := present + 1
	for element(t, absent) != lua.LNil && absent < 1<<52 {
		present, absent = absent, absent*2
	}
	for absent-present > 1 {
		if middle := (present + absent) / 2; element(t, middle) == lua.LNil {
			absent = middle
		} else {
			present = middle
		}
	}
	return present
}

// each visits a table's fields in the order of pairs.
func (r *Runtime) each(t *lua.LTable, visit func(key, value lua.LValue) (more bool)) {
	t = r.contents(t)
	for key, value := t.Next(lua.LNil); key != lua.LNil && visit(key, value); key, value = t.Next(key) {
		r.budget.spend(1)
	}
}

// arrayShape counts a table's fields. If all its keys are positive integers,
// highest is the greatest of them; otherwise it is -1.
func (r *Runtime) arrayShape(t *lua.LTable) (count, highest int) {
	r.each(t, func(key, _ lua.LValue) bool {
		count++
		if index, ok := key.(lua.LNumber); ok && highest >= 0 && index >= 1 && index == lua.LNumber(truncate(float64(index))) {
			highest = max(highest, int(index))
		} else {
			highest = -1
		}
		return true
	})
	return count, highest
}

func (r *Runtime) tableLibrary() library {
	return library{
		"concat": r.tableConcat, "insert": r.tableInsert, "remove": r.tableRemove, "sort": r.tableSort,
		"foreach": r.tableForEach, "foreachi": r.tableForEachIndex, "maxn": r.tableMaxN,
		"getn": func(l *lua.LState) int { return push(l, lua.LNumber(length(tableArg(l)))) },
		"setn": func(l *lua.LState) int {
			raise(l, "'setn' is obsolete")
			return 0
		},
	}
}

func (r *Runtime) tableConcat(l *lua.LState) int {
	separator, table := optionalString(l, 2, ""), tableArg(l)
	first, last := optionalInt(l, 3, 1), optionalInt(l, 4, length(table))
	built := r.text[:0]
	for i := first; i <= last; i++ {
		value := element(table, i)
		text, ok := asString(value)
		if !ok {
			raise(l, "invalid value (%s) at index %d in table for 'concat'", value.Type(), i)
		}
		if built = r.appendText(l, built, text); i < last {
			built = r.appendText(l, built, separator)
		}
		r.budget.spend(1)
	}
	return r.pushText(l, built)
}

func (r *Runtime) tableInsert(l *lua.LState) int {
	table := r.writable(tableArg(l))
	end := length(table) + 1
	switch l.GetTop() {
	case 2:
		table.RawSetInt(end, l.Get(2))
	case 3:
		at := intArg(l, 2)
		for i := end; i > at; i-- {
			table.RawSetInt(i, element(table, i-1))
			r.budget.spend(1)
		}
		table.RawSetInt(at, l.Get(3))
	default:
		raise(l, "wrong number of arguments to 'insert'")
	}
	return 0
}

func (r *Runtime) tableRemove(l *lua.LState) int {
	table := r.writable(tableArg(l))
	last := length(table)
	at := optionalInt(l, 2, last)
	if at < 1 || at > last {
		return 0
	}
	r.budget.spendBytes(last - at)
	if last < arraySlots-1 {
		return push(l, table.Remove(at))
	}
	removed := element(table, at)
	for ; at <= last; at++ {
		table.RawSetInt(at, element(table, at+1))
	}
	return push(l, removed)
}

func (r *Runtime) tableSort(l *lua.LState) int {
	table := r.writable(tableArg(l))
	less := l.LessThan
	if l.Get(2) != lua.LNil {
		before := functionArg(l, 2)
		less = func(a, b lua.LValue) bool { return lua.LVAsBool(call(l, before, a, b)) }
	}
	var values []lua.LValue
	for i := range length(table) {
		values = append(values, element(table, i+1))
		r.budget.spend(1)
	}
	// SortFunc asks only whether the result is negative, so one comparison will do.
	slices.SortFunc(values, func(a, b lua.LValue) int {
		if r.budget.spend(1); less(a, b) {
			return -1
		}
		return 1
	})
	for i, value := range values {
		table.RawSetInt(i+1, value)
	}
	return 0
}

func (r *Runtime) tableForEach(l *lua.LState) int {
	table, visit, result := tableArg(l), functionArg(l, 2), lua.LNil
	r.each(table, func(key, value lua.LValue) bool {
		result = call(l, visit, key, value)
		return result == lua.LNil
	})
	return push(l, result)
}

func (r *Runtime) tableForEachIndex(l *lua.LState) int {
	table, visit := tableArg(l), functionArg(l, 2)
	for i := range length(table) {
		if result := call(l, visit, lua.LNumber(i+1), element(table, i+1)); result != lua.LNil {
			return push(l, result)
		}
		r.budget.spend(1)
	}
	return 0
}

func (r *Runtime) tableMaxN(l *lua.LState) int {
	var highest lua.LNumber
	r.each(tableArg(l), func(key, _ lua.LValue) bool {
		if n, ok := key.(lua.LNumber); ok {
			highest = max(highest, n)
		}
		return true
	})
	return push(l, highest)
}

// call returns the first result of a Lua function.
func call(l *lua.LState, function lua.LValue, args ...lua.LValue) lua.LValue {
	l.Push(function)
	l.Call(push(l, args...), 1)
	result := l.Get(-1)
	l.Pop(1)
	return result
}
