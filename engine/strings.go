package engine

import (
	"errors"
	"strconv"

	"kvsidecar/engine/number"
)

// Refusals of the counter operations.
var (
	ErrNotInteger = errors.New("value is not an integer or out of range")
	ErrOverflow   = errors.New("increment or decrement would overflow")
	ErrNotFloat   = errors.New("value is not a valid float")
	ErrNotFinite  = errors.New("increment would produce NaN or Infinity")
)

var (
	eventIncrBy      = &Operation{Class: ClassString, Name: "incrby"}
	eventIncrByFloat = &Operation{Class: ClassString, Name: "incrbyfloat"}
	eventAppend      = &Operation{Class: ClassString, Name: "append"}
)

// Rewrite gives a string a new value and keeps its deadline and metadata, as
// every change in place does. The key must be loaded.
func (tx *Tx) Rewrite(k Key, value []byte, event Event) error {
	_, err := tx.Set(k, value, SetOptions{KeepDeadline: true, KeepMeta: true, Event: event})
	return err
}

// IncrBy adds delta to the decimal integer at k, which counts as 0 if it is
// missing, and returns the sum. The key must be loaded.
func (tx *Tx) IncrBy(k Key, delta int64) (int64, error) {
	value, found, err := tx.Value(&k)
	if err != nil {
		return 0, err
	}
	old, ok := number.ParseInt(value)
	if !ok && found {
		return 0, ErrNotInteger
	}
	sum, ok := number.AddInt(old, delta)
	if !ok {
		return 0, ErrOverflow
	}
	tx.scratch.buffer = strconv.AppendInt(tx.scratch.buffer[:0], sum, 10)
	return sum, tx.Rewrite(k, tx.scratch.buffer, eventIncrBy)
}

// IncrByFloat is IncrBy in extended precision. Both delta and the sum are text.
func (tx *Tx) IncrByFloat(k Key, delta []byte) ([]byte, error) {
	value, found, err := tx.Value(&k)
	if err != nil {
		return nil, err
	}
	old, oldOK := number.ParseExtended(value)
	increment, ok := number.ParseExtended(delta)
	if !ok || !oldOK && found {
		return nil, ErrNotFloat
	}
	sum, ok := number.AppendSum(nil, old, increment)
	if !ok {
		return nil, ErrNotFinite
	}
	return sum, tx.Rewrite(k, sum, eventIncrByFloat)
}

// Append adds data to the end of the string at k, creating it if need be, and
// returns its new length. The key must be loaded.
func (tx *Tx) Append(k Key, data []byte) (int, error) {
	var at slot
	tx.lookUp(&at, &k)
	value, meta, err := tx.stringAt(&at)
	if err != nil {
		return 0, err
	}
	if at.entry == nil {
		return len(data), tx.Rewrite(k, data, eventAppend)
	}
	return tx.patch(&at, text{value, meta}, len(value), data, eventAppend)
}
