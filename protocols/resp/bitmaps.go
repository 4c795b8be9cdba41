package resp

import (
	"kvsidecar/engine"
	"kvsidecar/engine/bitmap"
	"kvsidecar/engine/number"
)

func init() {
	const change = flagWrite | flagDenyOOM
	register(aclBitmap, []command{
		{name: "getbit", arity: 3, flags: flagReadOnly | flagFast, keys: oneKey, load: loadAll, run: cmdGetBit},
		{name: "setbit", arity: 4, flags: change | flagQuick, keys: oneKey, load: loadAll, run: cmdSetBit},
		{name: "bitcount", arity: -2, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdBitCount},
		{name: "bitpos", arity: -3, flags: flagReadOnly, keys: oneKey, load: loadAll, run: cmdBitPos},
		{name: "bitop", arity: -4, flags: change, keys: keyRange{2, -1, 1}, load: loadRest, run: cmdBitOp},
		{name: "bitfield", arity: -2, flags: change, keys: oneKey, load: loadAll, run: cmdBitField},
		{name: "bitfield_ro", arity: -2, flags: flagReadOnly | flagFast, keys: oneKey, load: loadAll, run: cmdBitField},
	})
}

// parseBitOffset reads an offset that counts in steps of the given number of bits.
func parseBitOffset(arg []byte, stepBits int) (int64, error) {
	const maxOffset = 1<<32 - 1
	steps, ok := number.ParseInt(arg)
	if !ok || steps < 0 || steps > maxOffset/int64(stepBits) {
		return 0, replyError("ERR bit offset is not an integer or out of range")
	}
	return steps * int64(stepBits), nil
}

func cmdGetBit(c *call) error {
	offset, err := parseBitOffset(c.args[2], 1)
	if err != nil {
		return err
	}
	item, err := c.tx.Get(c.keys[0])
	c.out.Int(int(bitmap.Bit(item.Value, offset)))
	return err
}

func cmdSetBit(c *call) error {
	offset, err := parseBitOffset(c.args[2], 1)
	if err != nil {
		return err
	}
	bit, ok := number.ParseInt(c.args[3])
	if !ok || bit&^1 != 0 {
		return replyError("ERR bit is not an integer or out of range")
	}
	ops := [...]engine.BitFieldOp{{Verb: engine.BitFieldSet, Field: bitmap.Field{Offset: offset, Bits: 1}, Operand: bit}}
	err = c.tx.BitField(c.keys[0], ops[:])
	c.out.Int64(ops[0].Result)
	return err
}

// bitSpan is the optional range of BITCOUNT and BITPOS.
type bitSpan struct {
	start, end int64
	inBits     bool
}

func (s *bitSpan) parseUnit(arg []byte) error {
	if s.inBits = is(arg, "bit"); !s.inBits && !is(arg, "byte") {
		return errSyntax
	}
	return nil
}

// within returns the first and last bit of the span in a string.
func (s *bitSpan) within(value []byte) (first, last int64, ok bool) {
	if s.inBits {
		return clampSpan(s.start, s.end, int64(len(value))*8)
	}
	first, last, ok = clampSpan(s.start, s.end, int64(len(value)))
	return first * 8, last*8 + 7, ok
}

func cmdBitCount(c *call) (err error) {
	span, args := bitSpan{end: -1}, c.args[2:]
	if len(args) == 1 || len(args) > 3 {
		return errSyntax
	}
	if len(args) > 0 {
		span.start, err = parseInt(args[0])
	}
	if len(args) > 1 && err == nil {
		span.end, err = parseInt(args[1])
	}
	if len(args) > 2 && err == nil {
		err = span.parseUnit(args[2])
	}
	if err != nil {
		return err
	}
	item, err := c.tx.Get(c.keys[0])
	if first, last, ok := span.within(item.Value); ok && (span.start >= 0 || span.start <= span.end) {
		c.out.Int64(bitmap.Count(item.Value, first, last))
	} else {
		c.out.Int(0)
	}
	return err
}

func cmdBitPos(c *call) error {
	bit, err := parseInt(c.args[2])
	span, args := bitSpan{end: -1}, c.args[3:]
	switch {
	case err != nil:
	case bit&^1 != 0:
		err = replyError("ERR The bit argument must be 1 or 0.")
	case len(args) > 3:
		err = errSyntax
	case len(args) > 0:
		span.start, err = parseInt(args[0])
	}
	if len(args) > 2 && err == nil {
		err = span.parseUnit(args[2])
	}
	if len(args) > 1 && err == nil {
		span.end, err = parseInt(args[1])
	}
	if err != nil {
		return err
	}
	item, err := c.tx.Get(c.keys[0])
	found := int64(-1)
	if first, last, ok := span.within(item.Value); ok {
		// Without an end to the range, the zeros after the string count too.
		if found = bitmap.Find(item.Value, byte(bit), first, last); found < 0 && bit == 0 && len(args) < 2 {
			found = last + 1
		}
	} else if !item.Exists() && bit == 0 {
		found = 0
	}
	c.out.Int64(found)
	return err
}

func cmdBitOp(c *call) error {
	var op bitmap.Operator
	switch word := c.args[1]; {
	case is(word, "and"):
		op = bitmap.And
	case is(word, "or"):
		op = bitmap.Or
	case is(word, "xor"):
		op = bitmap.Xor
	case !is(word, "not"):
		return errSyntax
	case len(c.keys) != 2:
		return replyError("ERR BITOP NOT must be called with a single source key.")
	default:
		op = bitmap.Not
	}
	length, err := c.tx.BitOp(op, c.keys[0], c.keys[1:])
	c.out.Int(length)
	return err
}

func cmdBitField(c *call) error {
	var few [4]engine.BitFieldOp
	ops, err := parseBitFieldOps(few[:0], c.args[2:])
	if err != nil {
		return err
	}
	for _, op := range ops {
		if op.Verb != engine.BitFieldGet && c.cmd.is(flagReadOnly) {
			return replyError("ERR BITFIELD_RO only supports the GET subcommand")
		}
	}
	if err := c.tx.BitField(c.keys[0], ops); err != nil {
		return err
	}
	c.out.Array(len(ops))
	for _, op := range ops {
		if op.Failed {
			c.out.Null()
		} else {
			c.out.Int64(op.Result)
		}
	}
	return nil
}

func parseBitFieldOps(ops []engine.BitFieldOp, args [][]byte) (_ []engine.BitFieldOp, err error) {
	overflow := bitmap.Wrap
	for len(args) > 0 {
		op, width := engine.BitFieldOp{Overflow: overflow}, 4
		switch word := args[0]; {
		case is(word, "overflow") && len(args) >= 2:
			if overflow, err = parseOverflow(args[1]); err != nil {
				return nil, err
			}
			args = args[2:]
			continue
		case is(word, "get") && len(args) >= 3:
			op.Verb, width = engine.BitFieldGet, 3
		case is(word, "set") && len(args) >= 4:
			op.Verb = engine.BitFieldSet
		case is(word, "incrby") && len(args) >= 4:
			op.Verb = engine.BitFieldAdd
		default:
			return nil, errSyntax
		}
		if op.Field, err = parseBitField(args[1], args[2]); err == nil && op.Verb != engine.BitFieldGet {
			op.Operand, err = parseInt(args[3])
		}
		if err != nil {
			return nil, err
		}
		ops, args = append(ops, op), args[width:]
	}
	return ops, nil
}

func parseOverflow(arg []byte) (bitmap.Overflow, error) {
	switch {
	case is(arg, "wrap"):
		return bitmap.Wrap, nil
	case is(arg, "sat"):
		return bitmap.Saturate, nil
	case is(arg, "fail"):
		return bitmap.Fail, nil
	}
	return 0, replyError("ERR Invalid OVERFLOW type specified")
}

// parseBitField reads a type such as i16, and an offset in bits or, after "#", in fields.
func parseBitField(kind, offset []byte) (f bitmap.Field, err error) {
	var bits int64
	if len(kind) > 1 && (kind[0] == 'i' || kind[0] == 'u') {
		f.Signed = kind[0] == 'i'
		bits, _ = number.ParseInt(kind[1:])
	}
	if bits < 1 || bits > 64 || bits == 64 && !f.Signed {
		return f, replyError("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	f.Bits = int(bits)
	step := 1
	if len(offset) > 0 && offset[0] == '#' {
		offset, step = offset[1:], f.Bits
	}
	f.Offset, err = parseBitOffset(offset, step)
	return f, err
}
