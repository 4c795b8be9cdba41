package script

import (
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"kvsidecar/protocols/resp/reply"
)

// readReply turns a command's reply into a Lua value. Its strings share one copy.
func (r *Runtime) readReply(encoded []byte) lua.LValue {
	if encoded[0] == ':' { // The commonest reply needs no copy.
		n, _ := strconv.ParseInt(string(encoded[1:len(encoded)-2]), 10, 64)
		return lua.LNumber(n)
	}
	if len(encoded) > freeBytes {
		r.budget.checkMemory(int64(len(encoded)))
	}
	reader := replyReader{r, string(encoded)}
	return reader.value()
}

// A replyReader trusts its input, which the server has just encoded.
type replyReader struct {
	runtime *Runtime
	rest    string
}

func (p *replyReader) value() lua.LValue {
	end := strings.IndexByte(p.rest, '\r')
	kind, line := p.rest[0], p.rest[1:end]
	p.rest = p.rest[end+2:]
	switch kind {
	case '+':
		return field("ok", lua.LString(line))
	case '-':
		return codedError(line)
	case '_':
		return lua.LNil
	case '#':
		return lua.LBool(line == "t")
	case ',':
		f, _ := parseNumber(line)
		return field("double", lua.LNumber(f))
	}
	n, _ := strconv.Atoi(line)
	switch {
	case kind == ':':
		return lua.LNumber(n)
	case n < 0:
		return lua.LFalse
	case kind == '$' || kind == '=':
		return p.text(kind, n)
	}
	return p.aggregate(kind, n)
}

func (p *replyReader) text(kind byte, size int) lua.LValue {
	text := p.rest[:size]
	if p.rest = p.rest[size+2:]; kind == '$' {
		return lua.LString(text)
	}
	format, text, _ := strings.Cut(text, ":")
	verbatim := field("format", lua.LString(format))
	verbatim.RawSetString("string", lua.LString(text))
	return field("verbatim_string", verbatim)
}

func (p *replyReader) aggregate(kind byte, count int) lua.LValue {
	if kind != '%' && kind != '~' {
		array := p.runtime.newArray(count)
		for i := range count {
			array.RawSetInt(i+1, p.value())
			p.runtime.budget.spend(1)
		}
		return array
	}
	table := newRecord()
	for range count {
		key, value := p.value(), lua.LValue(lua.LTrue)
		if kind == '%' {
			value = p.value()
		}
		table.RawSet(key, value)
		p.runtime.budget.spend(1)
	}
	if kind == '%' {
		return field("map", table)
	}
	return field("set", table)
}

// maxReplyDepth ends a table that contains itself.
const maxReplyDepth = 1000

// writeReply encodes a script's result, which began at offset start of out.
func (r *Runtime) writeReply(out *reply.Writer, value lua.LValue, start, depth int) {
	r.budget.spend(1)
	if size := len(out.Buf) - start; size > freeBytes && int64(size) > r.host.Limits().MemoryBytes {
		abort("OOM the script's reply is larger than the memory that one script may use")
	}
	switch v := value.(type) {
	case lua.LString:
		out.BulkString(string(v))
	case lua.LNumber:
		out.Int64(truncate(float64(v)))
	case lua.LBool:
		switch {
		case r.resp3:
			out.Bool(bool(v))
		case bool(v):
			out.Int(1)
		default:
			out.Null()
		}
	case *lua.LTable:
		if depth == maxReplyDepth {
			out.Error("ERR reached lua stack limit")
		} else if !r.writeTagged(out, v, start, depth+1) {
			count := 0
			for element(v, count+1) != lua.LNil {
				count++
			}
			out.Array(count)
			for i := range count {
				r.writeReply(out, element(v, i+1), start, depth+1)
			}
		}
	default:
		out.Null()
	}
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// writeTagged encodes a table whose field names a type of reply, if t is one.
func (r *Runtime) writeTagged(out *reply.Writer, t *lua.LTable, start, depth int) bool {
	if text, ok := t.RawGetString("err").(lua.LString); ok {
		out.Error(strings.TrimRight(cString(string(text)), "\r\n"))
	} else if text, ok := t.RawGetString("ok").(lua.LString); ok {
		out.Status(cString(string(text)))
	} else if f, ok := t.RawGetString("double").(lua.LNumber); ok {
		out.Double(float64(f))
	} else if digits, ok := t.RawGetString("big_number").(lua.LString); ok {
		writeBigNumber(out, lineBreaks.Replace(string(digits)))
	} else if verbatim, ok := t.RawGetString("verbatim_string").(*lua.LTable); ok {
		return writeVerbatim(out, verbatim)
	} else if pairs, ok := t.RawGetString("map").(*lua.LTable); ok {
		count, _ := r.arrayShape(pairs)
		out.Map(count)
		r.each(pairs, func(key, value lua.LValue) bool {
			r.writeReply(out, key, start, depth)
			r.writeReply(out, value, start, depth)
			return true
		})
	} else if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		count, _ := r.arrayShape(members)
		out.Set(count)
		r.each(members, func(member, _ lua.LValue) bool {
			r.writeReply(out, member, start, depth)
			return true
		})
	} else {
		return false
	}
	return true
}

func writeBigNumber(out *reply.Writer, digits string) {
	if out.RESP3 {
		out.Raw("(" + digits + "\r\n")
	} else {
		out.BulkString(digits)
	}
}

func writeVerbatim(out *reply.Writer, verbatim *lua.LTable) bool {
	format, hasFormat := verbatim.RawGetString("format").(lua.LString)
	text, hasText := verbatim.RawGetString("string").(lua.LString)
	switch {
	case !hasFormat || !hasText:
		return false
	case out.RESP3:
		out.Raw(fmt.Sprintf("=%d\r\n%s:%s\r\n", len("txt:")+len(text), (cString(string(format)) + "   ")[:3], text))
	default:
		out.BulkString(string(text))
	}
	return true
}
