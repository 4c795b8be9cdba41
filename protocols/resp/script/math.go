package script

import (
	"fmt"
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"
)

func (r *Runtime) mathLibrary() library {
	functions := library{
		"random": r.mathRandom,
		"randomseed": func(l *lua.LState) int {
			r.random = uint64(uint32(intArg(l, 1)))<<16 | 0x330e
			return 0
		},
		"max": extreme(func(a, b float64) bool { return a > b }),
		"min": extreme(func(a, b float64) bool { return a < b }),
		"modf": func(l *lua.LState) int {
			whole, fraction := math.Modf(numberArg(l, 1))
			if math.IsInf(whole, 0) {
				fraction = 0
			}
			return push(l, lua.LNumber(whole), lua.LNumber(fraction))
		},
		"frexp": func(l *lua.LState) int {
			fraction, exponent := math.Frexp(numberArg(l, 1))
			return push(l, lua.LNumber(fraction), lua.LNumber(exponent))
		},
		"ldexp": func(l *lua.LState) int { return push(l, lua.LNumber(math.Ldexp(numberArg(l, 1), intArg(l, 2)))) },
	}
	const radiansPerDegree = math.Pi / 180
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt,
		"exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan,
		"asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / radiansPerDegree },
		"rad": func(x float64) float64 { return x * radiansPerDegree },
	} {
		functions[name] = func(l *lua.LState) int { return push(l, lua.LNumber(f(numberArg(l, 1)))) }
	}
	for name, f := range map[string]func(x, y float64) float64{
		"atan2": math.Atan2, "fmod": math.Mod, "mod": math.Mod, "pow": math.Pow,
	} {
		functions[name] = func(l *lua.LState) int { return push(l, lua.LNumber(f(numberArg(l, 1), numberArg(l, 2)))) }
	}
	return functions
}

// log10 is exact for powers of ten, as C's is: scripts count digits with it.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); isFinite(log) && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

func extreme(beats func(a, b float64) bool) lua.LGFunction {
	return func(l *lua.LState) int {
		best := numberArg(l, 1)
		for i := 2; i <= l.GetTop(); i++ {
			if n := numberArg(l, i); beats(n, best) {
				best = n
			}
		}
		return push(l, lua.LNumber(best))
	}
}

// mathRandom is POSIX's lrand48, so that a seed gives the same numbers as on Redis.
func (r *Runtime) mathRandom(l *lua.LState) int {
	r.random = (r.random*0x5deece66d + 0xb) & (1<<48 - 1)
	fraction := float64(r.random>>17%math.MaxInt32) / math.MaxInt32
	low, count := 1, l.GetTop()
	switch count {
	case 0:
		return push(l, lua.LNumber(fraction))
	case 1:
	case 2:
		low = intArg(l, 1)
	default:
		raise(l, "wrong number of arguments")
	}
	high := intArg(l, count)
	if low > high {
		badArgument(l, count, "interval is empty")
	}
	return push(l, lua.LNumber(math.Floor(fraction*float64(high-low+1))+float64(low)))
}

// bitsArg rounds a number to an integer and keeps its low 32 bits. Adding
// 2^52 + 2^51 leaves exactly those at the bottom of the mantissa.
func bitsArg(l *lua.LState, n int) uint32 {
	return uint32(math.Float64bits(numberArg(l, n) + (1<<52 + 1<<51)))
}

func bitLibrary() library {
	functions := library{"tohex": bitsToHex}
	result := func(l *lua.LState, x uint32) int { return push(l, lua.LNumber(int32(x))) }
	for name, f := range map[string]func(uint32) uint32{
		"tobit": func(x uint32) uint32 { return x },
		"bnot":  func(x uint32) uint32 { return ^x },
		"bswap": bits.ReverseBytes32,
	} {
		functions[name] = func(l *lua.LState) int { return result(l, f(bitsArg(l, 1))) }
	}
	for name, f := range map[string]func(x, y uint32) uint32{
		"band": func(x, y uint32) uint32 { return x & y },
		"bor":  func(x, y uint32) uint32 { return x | y },
		"bxor": func(x, y uint32) uint32 { return x ^ y },
	} {
		functions[name] = func(l *lua.LState) int {
			x := bitsArg(l, 1)
			for i := 2; i <= l.GetTop(); i++ {
				x = f(x, bitsArg(l, i))
			}
			return result(l, x)
		}
	}
	for name, f := range map[string]func(x uint32, n int) uint32{
		"lshift":  func(x uint32, n int) uint32 { return x << n },
		"rshift":  func(x uint32, n int) uint32 { return x >> n },
		"arshift": func(x uint32, n int) uint32 { return uint32(int32(x) >> n) },
		"rol":     bits.RotateLeft32,
		"ror":     func(x uint32, n int) uint32 { return bits.RotateLeft32(x, -n) },
	} {
		functions[name] = func(l *lua.LState) int { return result(l, f(bitsArg(l, 1), int(bitsArg(l, 2)&31))) }
	}
	return functions
}

func bitsToHex(l *lua.LState) int {
	x, digits, format := bitsArg(l, 1), 8, "%08x"
	if l.GetTop() > 1 {
		digits = int(int32(bitsArg(l, 2)))
	}
	if digits < 0 {
		digits, format = -digits, "%08X"
	}
	return push(l, lua.LString(fmt.Sprintf(format, x)[8-min(digits, 8):]))
}
