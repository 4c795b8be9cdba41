package script

import lua "github.com/yuin/gopher-lua"

// An instruction of gopher-lua: 6 bits of opcode, 8 of register A, and either
// 9 each of C and B, or 18 of one constant's index.
type instruction uint32

const (
	maxConstantIndex = 1<<18 - 1
	// constantBit says that B or C is a constant's index, not a register.
	constantBit = 1 << 8
)

func (i instruction) opcode() int   { return int(i >> 26) }
func (i instruction) a() int        { return int(i >> 18 & 0xff) }
func (i instruction) b() int        { return int(i & 0x1ff) }
func (i instruction) c() int        { return int(i >> 9 & 0x1ff) }
func (i instruction) constant() int { return int(i & maxConstantIndex) }
func (i instruction) jump() int     { return i.constant() - maxConstantIndex/2 }

// link turns a script's reads of globals, and of the fields of libraries, into
// constants. They cannot change, and going through the seals costs several map
// lookups for each redis.call.
func (r *Runtime) link(proto *lua.FunctionProto) {
	jumpedTo := map[int]bool{}
	for pc, word := range proto.Code {
		if i := instruction(word); i.opcode() == lua.OP_JMP {
			jumpedTo[pc+1+i.jump()] = true
		}
	}
	for pc, word := range proto.Code {
		read := instruction(word)
		if read.opcode() != lua.OP_GETGLOBAL || len(proto.Constants) > maxConstantIndex {
			continue
		}
		value := r.evalScope.globals.RawGet(proto.Constants[read.constant()])
		if value == lua.LNil {
			continue
		}
		if field := r.fieldRead(proto, pc, value); field != lua.LNil && !jumpedTo[pc+1] {
			value, proto.Code[pc+1] = field, uint32(lua.OP_NOP)<<26
		}
		proto.Code[pc] = uint32(lua.OP_LOADK<<26 | read.a()<<18 | len(proto.Constants))
		proto.Constants = append(proto.Constants, value)
	}
	for _, inner := range proto.FunctionPrototypes {
		r.link(inner)
	}
}

// fieldRead returns the field that at once replaces the global read at pc, if
// that is a sealed library which has the field. Otherwise it returns nil.
func (r *Runtime) fieldRead(proto *lua.FunctionProto, pc int, global lua.LValue) lua.LValue {
	register, next := instruction(proto.Code[pc]).a(), instruction(proto.Code[pc+1])
	library, ok := global.(*lua.LTable)
	if !ok || r.contents(library) == library ||
		next.opcode() != lua.OP_GETTABLEKS || next.a() != register || next.b() != register || next.c()&constantBit == 0 {
		return lua.LNil
	}
	return r.contents(library).RawGet(proto.Constants[next.c()&^constantBit])
}
