package script

import (
	"runtime"
	"runtime/metrics"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// Limits bound one run of a script.
type Limits struct {
	StringBytes  int64 // One string.
	MemoryBytes  int64 // All that the script holds at once, or its reply.
	ProcessBytes int64 // The limit of the whole process, or 0.
}

const (
	stepsPerClockRead = 128
	pollInterval      = time.Millisecond
	// freeBytes is the size of string below which the limits are not consulted.
	freeBytes = 32 << 10
)

// A budget watches a script's time and memory. It is a context.Context because
// asking one for Done is all that gopher-lua does between instructions.
type budget struct {
	runtime *Runtime
	steps   int // Until the clock is next read.
	spent   int // Before that.

	started   time.Time // Of the first clock read, so that short scripts need none.
	nextPoll  time.Duration
	heapFloor int64 // The heap's size when first measured.
	heapSlack int64 // Garbage tolerated before the next collection.
}

func (b *budget) Deadline() (time.Time, bool) { return time.Time{}, false }
func (b *budget) Err() error                  { return nil }
func (b *budget) Value(any) any               { return nil }

func (b *budget) Done() <-chan struct{} {
	b.spend(1)
	return nil
}

func (b *budget) reset() { *b = budget{runtime: b.runtime, steps: stepsPerClockRead} }

// polled reports whether the script ran long enough to have taken much memory.
func (b *budget) polled() bool { return b.heapFloor != 0 }

// spend accounts for work worth so many instructions. It may end the script.
func (b *budget) spend(steps int) {
	if b.steps -= steps; b.steps < 0 {
		b.check()
	}
}

func (b *budget) spentSteps() int { return b.spent + stepsPerClockRead - b.steps }

// spendBytes accounts for a pass over a string.
func (b *budget) spendBytes(n int) { b.spend(n >> 4) }

func (b *budget) check() {
	b.spent, b.steps = b.spentSteps(), stepsPerClockRead
	if b.started.IsZero() {
		b.started, b.nextPoll = time.Now(), pollInterval
	}
	if running := time.Since(b.started); running >= b.nextPoll {
		if err := b.runtime.host.Poll(running); err != nil {
			abort(err.Error())
		}
		b.checkMemory(0)
		b.nextPoll = time.Since(b.started) + pollInterval
	}
}

// checkMemory measures the Go heap, since gopher-lua counts nothing. While a
// script holds every lock, little else in the process allocates.
func (b *budget) checkMemory(wanted int64) {
	size := heapBytes()
	if b.heapFloor == 0 || size < b.heapFloor {
		b.heapFloor = size
	}
	limit := b.runtime.host.Limits().MemoryBytes
	if size+wanted-b.heapFloor <= limit+b.heapSlack {
		return
	}
	runtime.GC()
	if heapBytes()+wanted-b.heapFloor > limit {
		abort("OOM the script needs more memory than one script may use")
	}
	b.heapSlack = limit / 4
}

func heapBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// fit must precede the growth of a string to size bytes.
func (r *Runtime) fit(l *lua.LState, size int) {
	if size > freeBytes && int64(size) > r.host.Limits().StringBytes {
		raise(l, "string exceeds maximum allowed size (--max-value-bytes)")
	}
}

// allocate must precede the making of a string of size bytes.
func (r *Runtime) allocate(l *lua.LState, size int) {
	r.budget.spendBytes(size)
	if size > freeBytes {
		r.fit(l, size)
		r.budget.checkMemory(int64(size))
		if err := r.host.MakeRoom(size); err != nil {
			abort(err.Error())
		}
	}
}

// appendText is append for a string under construction.
func (r *Runtime) appendText(l *lua.LState, dst []byte, text string) []byte {
	r.fit(l, len(dst)+len(text))
	return append(dst, text...)
}

// pushText returns built as a Lua function's result, and keeps its buffer for reuse.
func (r *Runtime) pushText(l *lua.LState, built []byte) int {
	r.allocate(l, len(built))
	r.text = built
	return push(l, lua.LString(built))
}
