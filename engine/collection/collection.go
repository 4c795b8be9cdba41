// Package collection is the contract between the engine and its data types.
//
// A data type is a plain in-memory structure that describes each change it
// makes in a Journal. The engine logs those bytes without reading them, and
// rebuilds the value by applying them, in order, to an empty one. A change
// states its effect (the member that was popped, the absolute deadline), never
// the request, so replaying it needs no clock and no random source.
package collection

// Value is a hash, list, set, sorted set or stream. The engine serialises all
// calls on one value.
type Value interface {
	// Empty reports whether the key should cease to exist.
	Empty() bool
	// MemoryBytes is the heap that the value holds, in constant time.
	MemoryBytes() int
	// EncodedBytes estimates the size of a snapshot, in constant time.
	EncodedBytes() int
	// Prefetch starts loading the next thing that a command will touch, without
	// waiting for it, and reports whether a further step would follow from that.
	Prefetch(p *Probe) (more bool)
	// Apply replays changes: a snapshot, a journal, or several of either
	// joined end to end. It keeps no reference to them, and malformed bytes
	// give an error, never a panic.
	Apply(changes []byte) error
	// AppendSnapshot appends changes that rebuild the value from empty.
	AppendSnapshot(dst []byte) []byte
	// Freeze returns an AppendSnapshot of the value as it is now, to be called
	// once, on another goroutine, while the value goes on changing. Freeze
	// itself takes a few milliseconds at most for a million elements.
	Freeze() func(dst []byte) []byte
}

// Expiring is a Value whose elements may have deadlines, in Unix milliseconds.
// Their expiry is never journalled: it follows from the deadlines.
type Expiring interface {
	Value
	// NextDeadline is at or before the earliest deadline, or 0 if there is none.
	NextDeadline() int64
	// LastDeadline is when the last element goes, or 0 if some element stays.
	// It is asked after every change, so it must be cheap.
	LastDeadline() int64
	// Expire removes the elements whose deadline is before nowMs and counts them.
	Expire(nowMs int64) int
}

// Journal gathers the changes made to one value. A nil *Journal discards them.
type Journal struct {
	Changes []byte
	// ClientBytes counts the fields, members and values that clients named,
	// which is what write amplification is measured against.
	ClientBytes int
}
