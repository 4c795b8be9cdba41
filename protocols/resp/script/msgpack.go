package script

import (
	"encoding/binary"
	"math"

	lua "github.com/yuin/gopher-lua"
)

// maxPackNesting is where cmsgpack writes nil in place of a table.
const maxPackNesting = 16

func (r *Runtime) msgpackLibrary() library {
	return library{
		"pack": func(l *lua.LState) int {
			if l.GetTop() == 0 {
				badArgument(l, 0, "MessagePack pack needs input.")
			}
			packed := r.text[:0]
			for i := range l.GetTop() {
				packed = r.pack(l, packed, l.Get(i+1), 0)
			}
			return r.pushText(l, packed)
		},
		"unpack":       func(l *lua.LState) int { return r.unpackValues(l, 0, 0) },
		"unpack_one":   func(l *lua.LState) int { return r.unpackValues(l, 1, optionalInt(l, 2, 0)) },
		"unpack_limit": func(l *lua.LState) int { return r.unpackValues(l, intArg(l, 2), optionalInt(l, 3, 0)) },
	}
}

func (r *Runtime) pack(l *lua.LState, dst []byte, value lua.LValue, depth int) []byte {
	r.fit(l, len(dst))
	r.budget.spend(1)
	switch v := value.(type) {
	case lua.LString:
		if len(v) >= 32 && len(v) <= math.MaxUint8 {
			dst = append(dst, 0xd9, byte(len(v)))
		} else {
			dst = packLength(dst, len(v), 0xa0, 32, 0xda)
		}
		return r.appendText(l, dst, string(v))
	case lua.LNumber:
		return packNumber(dst, float64(v))
	case lua.LBool:
		if v {
			return append(dst, 0xc3)
		}
		return append(dst, 0xc2)
	case *lua.LTable:
		if depth < maxPackNesting {
			return r.packTable(l, dst, v, depth+1)
		}
	}
	return append(dst, 0xc0)
}

func (r *Runtime) packTable(l *lua.LState, dst []byte, t *lua.LTable, depth int) []byte {
	count, highest := r.arrayShape(t)
	if count == highest {
		dst = packLength(dst, count, 0x90, 16, 0xdc)
		for i := range count {
			dst = r.pack(l, dst, element(t, i+1), depth)
		}
		return dst
	}
	dst = packLength(dst, count, 0x80, 16, 0xde)
	r.each(t, func(key, value lua.LValue) bool {
		dst = r.pack(l, r.pack(l, dst, key, depth), value, depth)
		return true
	})
	return dst
}

// packLength writes n inside the short tag if it is below shortLimit, or else
// after the 16-bit tag or the 32-bit one that follows it.
func packLength(dst []byte, n int, short byte, shortLimit int, wide byte) []byte {
	switch {
	case n < shortLimit:
		return append(dst, short|byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, wide), uint16(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, wide+1), uint32(n))
}

func packNumber(dst []byte, f float64) []byte {
	n := truncate(f)
	switch {
	case float64(n) != f && float64(float32(f)) == f:
		return binary.BigEndian.AppendUint32(append(dst, 0xca), math.Float32bits(float32(f)))
	case float64(n) != f:
		return binary.BigEndian.AppendUint64(append(dst, 0xcb), math.Float64bits(f))
	case n >= -32 && n <= math.MaxInt8:
		return append(dst, byte(n))
	}
	// The tags of the sizes 1, 2, 4 and 8 are consecutive.
	tag, magnitude := byte(0xcc), uint64(n)
	if n < 0 {
		tag, magnitude = 0xd0, uint64(^n)<<1
	}
	size := 1
	for ; magnitude>>(8*size) != 0; size *= 2 {
		tag++
	}
	return appendInteger(append(dst, tag), uint64(n), size, true)
}

// unpackValues returns up to limit values from offset, after the offset of the
// next one. Without either, it returns every value and no offset.
func (r *Runtime) unpackValues(l *lua.LState, limit, offset int) int {
	input := stringArg(l, 1)
	switch {
	case offset < 0 || limit < 0:
		raise(l, "Invalid request to unpack with offset of %d and limit of %d.", offset, len(input))
	case offset > len(input):
		raise(l, "Start offset %d greater than input length %d.", offset, len(input))
	}
	whole := limit == 0 && offset == 0
	u := unpacker{r, l, input[offset:]}
	l.SetTop(0)
	for u.rest != "" && (whole || l.GetTop() < limit) {
		if l.GetTop() == maxResults {
			raise(l, "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		}
		l.Push(u.value(0))
	}
	switch {
	case whole:
	case u.rest == "":
		l.Insert(lua.LNumber(-1), 1)
	default:
		l.Insert(lua.LNumber(len(input)-len(u.rest)), 1)
	}
	return l.GetTop()
}

type unpacker struct {
	runtime *Runtime
	l       *lua.LState
	rest    string
}

func (u *unpacker) take(size int) string {
	if size > len(u.rest) {
		raise(u.l, "Missing bytes in input.")
	}
	taken := u.rest[:size]
	u.rest = u.rest[size:]
	return taken
}

func (u *unpacker) unsigned(size int) uint64 { return readInteger(u.take(size), true) }

func (u *unpacker) value(depth int) lua.LValue {
	if u.runtime.budget.spend(1); depth > maxNesting {
		raise(u.l, "stack overflow (in function mp_decode_to_lua_array)")
	}
	switch tag := u.take(1)[0]; {
	case tag < 0x80 || tag >= 0xe0:
		return lua.LNumber(int8(tag))
	case tag < 0x90:
		return u.table(int(tag&0xf), depth+1)
	case tag < 0xa0:
		return u.array(int(tag&0xf), depth+1)
	case tag < 0xc0:
		return lua.LString(u.take(int(tag & 0x1f)))
	case tag == 0xc0:
		return lua.LNil
	case tag == 0xc2 || tag == 0xc3:
		return lua.LBool(tag == 0xc3)
	case tag == 0xca:
		return lua.LNumber(math.Float32frombits(uint32(u.unsigned(4))))
	case tag == 0xcb:
		return lua.LNumber(math.Float64frombits(u.unsigned(8)))
	case tag >= 0xcc && tag <= 0xcf:
		return lua.LNumber(int64(u.unsigned(1 << (tag - 0xcc))))
	case tag >= 0xd0 && tag <= 0xd3:
		size := 1 << (tag - 0xd0)
		return lua.LNumber(signExtend(u.unsigned(size), size))
	case tag >= 0xd9 && tag <= 0xdb:
		return lua.LString(u.take(int(u.unsigned(1 << (tag - 0xd9)))))
	case tag == 0xdc || tag == 0xdd:
		return u.array(int(u.unsigned(2<<(tag-0xdc))), depth+1)
	case tag == 0xde || tag == 0xdf:
		return u.table(int(u.unsigned(2<<(tag-0xde))), depth+1)
	}
	raise(u.l, "Bad data format in input.")
	return nil
}

func (u *unpacker) array(count, depth int) lua.LValue {
	const trustedCount = 64 // The input may not hold what it claims.
	array := u.runtime.newArray(min(count, trustedCount))
	for i := range count {
		array.RawSetInt(i+1, u.value(depth))
	}
	return array
}

func (u *unpacker) table(count, depth int) lua.LValue {
	table := newRecord()
	for range count {
		u.l.RawSet(table, u.value(depth), u.value(depth))
	}
	return table
}
