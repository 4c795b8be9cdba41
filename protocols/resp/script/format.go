package script

import (
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// A directive is one conversion of string.format.
type directive struct {
	flags     string
	width     int
	precision int // Negative if not given.
	verb      byte
}

var quoter = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)

// format is string.format, which follows C's printf.
func (r *Runtime) format(l *lua.LState) int {
	template, built := stringArg(l, 1), r.text[:0]
	for arg := 1; ; {
		literal, rest, found := strings.Cut(template, "%")
		if built = r.appendText(l, built, literal); !found {
			return r.pushText(l, built)
		}
		if strings.HasPrefix(rest, "%") {
			built, template = append(built, '%'), rest[1:]
			continue
		}
		if arg++; arg > l.GetTop() {
			badArgument(l, arg, "no value")
		}
		var d directive
		d, template = cutDirective(l, rest)
		built = r.appendText(l, built, d.convert(l, arg))
	}
}

func cutDirective(l *lua.LState, text string) (d directive, rest string) {
	rest = strings.TrimLeft(text, "-+ #0")
	if d.flags = text[:len(text)-len(rest)]; len(d.flags) > 5 {
		raise(l, "invalid format (repeated flags)")
	}
	cutNumber := func() int {
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		if len(digits) > 2 {
			raise(l, "invalid format (width or precision too long)")
		}
		rest = rest[len(digits):]
		n, _ := parseDigits(digits)
		return int(n)
	}
	d.width, d.precision = cutNumber(), -1
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = cutNumber()
	}
	if rest == "" {
		raise(l, "invalid option '%%' to 'format'")
	}
	d.verb = rest[0]
	return d, rest[1:]
}

func (d directive) convert(l *lua.LState, arg int) string {
	switch d.verb {
	case 'd', 'i':
		n := truncate(numberArg(l, arg))
		if d.flags == "" && d.width == 0 && d.precision < 0 {
			return strconv.FormatInt(n, 10)
		}
		return fmt.Sprintf(d.goFormat("d"), n)
	case 'o', 'u', 'x', 'X':
		n := truncateUnsigned(numberArg(l, arg))
		if d.flags = without(d.flags, "+ "); n == 0 {
			d.flags = without(d.flags, "#")
		}
		return fmt.Sprintf(d.goFormat(strings.Replace(string(d.verb), "u", "d", 1)), n)
	case 'e', 'E', 'f', 'g', 'G':
		return d.convertFloat(numberArg(l, arg))
	case 'c':
		return cString(d.pad(string([]byte{byte(intArg(l, arg))})))
	case 'q':
		return `"` + quoter.Replace(stringArg(l, arg)) + `"`
	case 's':
		text := stringArg(l, arg)
		if d.precision >= 0 {
			text = text[:min(len(text), d.precision)]
		} else if len(text) >= 100 {
			return text // Lua copies a long string whole, NULs and all.
		}
		return d.pad(cString(text))
	}
	raise(l, "invalid option '%%%c' to 'format'", d.verb)
	return ""
}

func (d directive) convertFloat(f float64) string {
	if isFinite(f) {
		if d.precision < 0 {
			d.precision = 6
		}
		return fmt.Sprintf(d.goFormat(string(d.verb)), f)
	}
	text := nonFinite(f)
	if inClass(d.verb, 'u') {
		text = strings.ToUpper(text)
	}
	if text[0] != '-' && strings.Contains(d.flags, "+") {
		text = "+" + text
	}
	return d.pad(text)
}

func (d directive) goFormat(verb string) string {
	format := "%" + d.flags
	if d.width > 0 {
		format += strconv.Itoa(d.width)
	}
	if d.precision >= 0 {
		format += "." + strconv.Itoa(d.precision)
	}
	return format + verb
}

// pad counts bytes, where fmt would count runes.
func (d directive) pad(text string) string {
	padding := strings.Repeat(" ", max(d.width-len(text), 0))
	if strings.Contains(d.flags, "-") {
		return text + padding
	}
	return padding + text
}

func without(flags, unwanted string) string {
	return strings.Map(func(flag rune) rune {
		if strings.ContainsRune(unwanted, flag) {
			return -1
		}
		return flag
	}, flags)
}
