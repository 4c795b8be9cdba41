package simdisk

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// ErrPowerCut is what every call returns once the power is off.
var ErrPowerCut = fmt.Errorf("the power is off: %w", syscall.EIO)

// Op is a kind of call.
type Op string

// The calls that a Hook sees. TryReadAt, Space and Close are not among them.
const (
	OpList     Op = "list"
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpCreate   Op = "create"
	OpRename   Op = "rename"
	OpRemove   Op = "remove"
	OpWrite    Op = "write"
	OpAllocate Op = "allocate"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpSyncDir  Op = "sync directory"
)

// Mutates reports whether the call changes the directory.
func (op Op) Mutates() bool {
	switch op {
	case OpCreate, OpRename, OpRemove, OpWrite, OpAllocate, OpTruncate:
		return true
	default:
		return false
	}
}

// Call describes a call that is about to run.
type Call struct {
	// N counts the Disk's calls from 1.
	N             int64
	Op            Op
	Name          string
	Offset, Bytes int64
}

func (c Call) String() string {
	if c.Op == OpRead || c.Op == OpWrite {
		return fmt.Sprintf("%s simdisk/%s at offset %d", c.Op, c.Name, c.Offset)
	}
	return fmt.Sprintf("%s simdisk/%s", c.Op, c.Name)
}

// Hook runs before each call, on the caller's goroutine and with no lock held,
// so it may block or Fork. An error fails the call: a write then stops short at
// some byte, a sync drops some of the writes that it covered, and ErrPowerCut
// fails all later calls too.
type Hook func(Call) error

// SetHook replaces the hook; nil removes it.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// FailAt sets a hook that fails the nth call since the Disk was made.
func (d *Disk) FailAt(n int64, err error) {
	d.SetHook(func(call Call) error {
		if call.N == n {
			return err
		}
		return nil
	})
}

// CutPowerAt sets a hook that fails the nth call and all after it. Crash then
// returns what is left.
func (d *Disk) CutPowerAt(n int64) { d.FailAt(n, ErrPowerCut) }

// SetCapacity resizes the volume, as another program that fills or frees it
// would. Space that files already hold stays theirs.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacityBytes = bytes
}

// SetReadDelay makes each ReadAt and ReadBatch take that long. While it is
// above zero, nothing counts as cached and TryReadAt fails.
func (d *Disk) SetReadDelay(delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readDelay = delay
}

// FlipBit damages one byte of a file, on the device and in the cache alike.
func (d *Disk) FlipBit(name string, offset int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.files[name]
	if n == nil || offset < 0 || offset >= n.cached.size() {
		return fmt.Errorf("simdisk/%s has no byte at offset %d", name, offset)
	}
	flipped := change{offset: offset, data: []byte{n.cached.bytes[offset] ^ 1<<d.random.IntN(8)}}
	n.cached.apply(flipped)
	if offset < n.durable.size() {
		n.durable.apply(flipped)
	}
	return nil
}

func (d *Disk) consultHook(call *Call) error {
	d.mu.Lock()
	if d.down != nil {
		d.mu.Unlock()
		return nil
	}
	d.counters.Calls++
	if call.Op.Mutates() {
		d.counters.Mutations++
	}
	call.N = d.counters.Calls
	hook := d.hook
	d.mu.Unlock()
	if hook == nil {
		return nil
	}
	err := hook(*call)
	if errors.Is(err, ErrPowerCut) {
		d.mu.Lock()
		d.stopLocked(err)
		d.mu.Unlock()
	}
	return err
}
