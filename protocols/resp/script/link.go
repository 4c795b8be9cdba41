package script

import lua "github.com/yuin/gopher-lua"

// An instruction of gopher-lua: 6 bits of opcode, 8 of register A, and either
// 9 each of C and B, or 18 of one constant's index.
type instruction uint32

const maxConstantIndex = 1<<18 - 1

func (i instruction) opcode() int   { return int(i >> 26) }
func (i instruction) a() int        { return int(i >> 18 & 0xff) }
func (i instruction) b() int        { return int(i & 0x1ff) }
func (i instruction) constant() int { return int(i & maxConstantIndex) }

// link turns a script's reads of globals into constants. They cannot change, and
// going through the seals costs several map lookups for each redis.call.
func (r *Runtime) link(proto *lua.FunctionProto) {
	for pc, word := range proto.Code {
		read := instruction(word)
		if read.opcode() != lua.OP_GETGLOBAL || len(proto.Constants) > maxConstantIndex {
			continue
		}
		name := proto.Constants[read.constant()]
		value := r.evalScope.globals.RawGet(name)
		if value == lua.LNil || name == lua.LString("KEYS") || name == lua.LString("ARGV") {
			continue
		}
		// A library that is at once replaced by one of its fields needs no seal.
		next := instruction(proto.Code[pc+1])
		if library, ok := value.(*lua.LTable); ok && next.opcode() == lua.OP_GETTABLEKS && next.a() == read.a() && next.b() == read.a() {
			value = r.contents(library)
		}
		proto.Code[pc] = uint32(lua.OP_LOADK<<26 | read.a()<<18 | len(proto.Constants))
		proto.Constants = append(proto.Constants, value)
	}
	for _, inner := range proto.FunctionPrototypes {
		r.link(inner)
	}
}
