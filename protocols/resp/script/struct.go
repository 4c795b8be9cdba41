package script

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxIntegerBytes = 32
	nativeAlignment = 8
)

func (r *Runtime) structLibrary() library {
	return library{"pack": r.structPack, "unpack": r.structUnpack, "size": r.structSize}
}

// A layout steps through a format of the struct library.
type layout struct {
	l         *lua.LState
	format    string
	bigEndian bool
	alignment int

	option byte // Of the present field.
	size   int
}

func (r *Runtime) newLayout(l *lua.LState) layout {
	format := cString(stringArg(l, 1))
	r.budget.spend(len(format))
	return layout{l: l, format: format, alignment: 1}
}

var fieldSizes = [256]int{'b': 1, 'B': 1, 'x': 1, 'h': 2, 'H': 2, 'f': 4, 'l': 8, 'L': 8, 'T': 8, 'd': 8}

// next moves to the next field, and reports whether there is one.
func (f *layout) next() bool {
	for f.format != "" {
		f.option, f.format = f.format[0], f.format[1:]
		switch f.size = fieldSizes[f.option]; f.option {
		case ' ':
		case '<', '>':
			f.bigEndian = f.option == '>'
		case '!':
			if f.alignment = f.count(nativeAlignment); f.alignment <= 0 || f.alignment&(f.alignment-1) != 0 {
				raise(f.l, "alignment %d is not a power of 2", f.alignment)
			}
		case 'i', 'I':
			if f.size = f.count(4); f.size > maxIntegerBytes {
				raise(f.l, "integral size %d is larger than limit of %d", f.size, maxIntegerBytes)
			}
			return true
		case 'c':
			f.size = f.count(1)
			return true
		default:
			if f.size == 0 && f.option != 's' {
				badArgument(f.l, 1, "invalid format option '%c'", f.option)
			}
			return true
		}
	}
	return false
}

func (f *layout) count(fallback int) int {
	rest := strings.TrimLeft(f.format, "0123456789")
	digits := f.format[:len(f.format)-len(rest)]
	if f.format = rest; digits == "" {
		return fallback
	}
	n, ok := parseDigits(digits)
	if !ok || n > math.MaxInt32 {
		raise(f.l, "integral size overflow")
	}
	return int(n)
}

// padding is what precedes the present field if the data so far ends at offset.
func (f *layout) padding(offset int) int {
	if f.size == 0 || f.option == 'c' {
		return 0
	}
	unit := min(f.size, f.alignment)
	return (unit - offset&(unit-1)) & (unit - 1)
}

func (r *Runtime) structPack(l *lua.LState) int {
	packed, arg := r.text[:0], 2
	l.Push(lua.LNil) // Redis reports a missing value as nil.
	for f := r.newLayout(l); f.next(); arg++ {
		r.fit(l, len(packed))
		packed = append(packed, make([]byte, f.padding(len(packed)))...)
		switch f.option {
		case 'x':
			packed = append(packed, 0)
			arg--
		case 'f':
			packed = appendInteger(packed, uint64(math.Float32bits(float32(numberArg(l, arg)))), f.size, f.bigEndian)
		case 'd':
			packed = appendInteger(packed, math.Float64bits(numberArg(l, arg)), f.size, f.bigEndian)
		case 's':
			packed = append(r.appendText(l, packed, stringArg(l, arg)), 0)
		case 'c':
			text := stringArg(l, arg)
			if len(text) < f.size {
				badArgument(l, arg+1, "string too short")
			}
			if f.size > 0 {
				text = text[:f.size]
			}
			packed = r.appendText(l, packed, text)
		default:
			packed = appendInteger(packed, truncateUnsigned(numberArg(l, arg)), f.size, f.bigEndian)
		}
	}
	return r.pushText(l, packed)
}

func (r *Runtime) structUnpack(l *lua.LState) int {
	f, data, offset := r.newLayout(l), stringArg(l, 2), optionalInt(l, 3, 1)-1
	if offset < 0 {
		badArgument(l, 3, "offset must be 1 or greater")
	}
	l.SetTop(0)
	for f.next() {
		if l.GetTop() == maxResults {
			raise(l, "stack overflow (too many results)")
		}
		offset += f.padding(offset)
		if f.option == 'c' && f.size == 0 {
			size, ok := asNumber(l.Get(-1))
			if !ok {
				raise(l, "format 'c0' needs a previous size")
			}
			l.Pop(1)
			f.size = int(truncate(size))
		}
		if f.size < 0 || f.size > len(data)-offset {
			badArgument(l, 2, "data string too short")
		}
		offset += f.unpackField(data[offset:])
	}
	l.Push(lua.LNumber(offset + 1))
	return l.GetTop()
}

// unpackField pushes the field at the start of data, and returns its size.
func (f *layout) unpackField(data string) int {
	switch f.option {
	case 'x':
		return f.size
	case 'c':
		f.l.Push(lua.LString(data[:f.size]))
		return f.size
	case 's':
		text, _, terminated := strings.Cut(data, "\x00")
		if !terminated {
			raise(f.l, "unfinished string in data")
		}
		f.l.Push(lua.LString(text))
		return len(text) + 1
	}
	switch n := readInteger(data[:f.size], f.bigEndian); {
	case f.option == 'f':
		f.l.Push(lua.LNumber(math.Float32frombits(uint32(n))))
	case f.option == 'd':
		f.l.Push(lua.LNumber(math.Float64frombits(n)))
	case inClass(f.option, 'l'):
		f.l.Push(lua.LNumber(signExtend(n, f.size)))
	default:
		f.l.Push(lua.LNumber(n))
	}
	return f.size
}

func (r *Runtime) structSize(l *lua.LState) int {
	size := 0
	for f := r.newLayout(l); f.next(); {
		switch {
		case f.option == 's':
			badArgument(l, 1, "option 's' has no fixed size")
		case f.option == 'c' && f.size == 0:
			badArgument(l, 1, "option 'c0' has no fixed size")
		}
		size += f.padding(size) + f.size
	}
	return push(l, lua.LNumber(size))
}

func appendInteger(dst []byte, n uint64, size int, bigEndian bool) []byte {
	for i := range size {
		if bigEndian {
			i = size - 1 - i
		}
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func readInteger(data string, bigEndian bool) (n uint64) {
	for i := range len(data) {
		if !bigEndian {
			i = len(data) - 1 - i
		}
		n = n<<8 | uint64(data[i])
	}
	return n
}

func signExtend(n uint64, size int) int64 {
	unused := 64 - 8*min(size, 8)
	return int64(n<<unused) >> unused
}
