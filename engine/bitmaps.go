package engine

import "kvsidecar/engine/bitmap"

var (
	eventSetBit = &Operation{Class: ClassString, Name: "setbit"}
	// eventUnannounced has no class, so no subscriber hears of it.
	eventUnannounced = &Operation{Name: "unannounced"}
)

// BitFieldVerb is what a BitFieldOp does.
type BitFieldVerb uint8

// Their results are the field's number, its old number and its new number.
const (
	BitFieldGet BitFieldVerb = iota
	BitFieldSet
	BitFieldAdd
)

// BitFieldOp is one step of Tx.BitField, with room for its outcome.
type BitFieldOp struct {
	Verb     BitFieldVerb
	Field    bitmap.Field
	Operand  int64
	Overflow bitmap.Overflow

	Result int64
	Failed bool // It overflowed under bitmap.Fail.
}

// BitField runs ops in order on the string at k, which must be loaded. The
// string first grows to hold every field that may be written. Only the bytes
// that change are logged.
func (tx *Tx) BitField(k Key, ops []BitFieldOp) error {
	value, _, err := tx.Value(&k)
	if err != nil {
		return err
	}
	length := len(value)
	for i := range ops {
		if _, end := ops[i].Field.Bytes(); ops[i].Verb != BitFieldGet {
			length = max(length, end)
		}
	}
	// Growing comes first because it is the one step that may be refused.
	grows, changed := length > len(value), false
	if grows && len(ops) > 1 {
		if value, err = tx.patchAndGet(k, length-1, []byte{0}); err != nil {
			return err
		}
	}
	for i := range ops {
		op := &ops[i]
		old := op.Field.Get(value)
		next, fits := op.apply(old)
		if !fits || op.Verb == BitFieldGet || next == old && !grows {
			continue
		}
		start, _ := op.Field.Bytes()
		patch := op.Field.AppendPatch(make([]byte, 0, bitmap.MaxFieldBytes), value, next)
		if value, err = tx.patchAndGet(k, start, patch); err != nil {
			return err
		}
		changed = true
	}
	if len(value) < length { // A lone write that overflowed.
		_, err = tx.Patch(k, length-1, []byte{0}, eventUnannounced)
	}
	if changed {
		tx.Announce(k, eventSetBit)
	}
	return err
}

// apply sets the outcome, and returns the number that the field should now hold.
func (op *BitFieldOp) apply(old int64) (next int64, fits bool) {
	next, fits = old, true
	op.Result = old
	switch op.Verb {
	case BitFieldSet:
		next, fits = op.Field.Fit(op.Operand, op.Overflow)
	case BitFieldAdd:
		next, fits = op.Field.Add(old, op.Operand, op.Overflow)
		op.Result = next
	}
	op.Failed = !fits
	return next, fits
}

// patchAndGet is one of several patches that will be announced as one change.
func (tx *Tx) patchAndGet(k Key, offset int, data []byte) ([]byte, error) {
	if _, err := tx.Patch(k, offset, data, eventUnannounced); err != nil {
		return nil, err
	}
	value, _, err := tx.Value(&k)
	return value, err
}

// BitOp stores the combination of the loaded sources at to, or deletes it if
// they are all empty, and returns its length.
func (tx *Tx) BitOp(op bitmap.Operator, to Key, sources []Key) (int, error) {
	var longest, total int64
	for _, k := range sources {
		bytes, _ := tx.Usage(k)
		longest, total = max(longest, bytes), total+bytes
	}
	// The result, its copy in the cache, and the sources if this evicts them.
	if err := tx.MakeRoom(int(2*longest + total)); err != nil {
		return 0, err
	}
	var result []byte
	for i, k := range sources {
		value, _, err := tx.Value(&k)
		if err != nil {
			return 0, err
		}
		if i == 0 && op != bitmap.Not {
			result = append(result, value...)
		} else {
			result = op.Fold(result, value)
		}
	}
	if len(result) == 0 {
		tx.Delete(to)
		return 0, nil
	}
	_, err := tx.Set(to, result, SetOptions{})
	return len(result), err
}
