// Package latch is a mutex whose waiters can be sent away. A script that runs
// long holds every lock, and the event loops must come back from them to answer
// that the server is busy, which sync.Mutex cannot do.
package latch

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kvsidecar/engine/bell"
)

const (
	free = iota
	held
	contended
)

// spins is how often a waiter looks before it sleeps: a few microseconds, which
// outlasts nearly every transaction. On one CPU the holder cannot run meanwhile.
var spins = 4000 * min(1, runtime.NumCPU()-1)

// Latch must be set up with Init.
type Latch struct {
	state    atomic.Int32
	released bell.Bell
}

// Init readies the latch for use.
func (l *Latch) Init() { l.released = bell.New() }

// Lock waits for as long as it takes.
func (l *Latch) Lock() { l.LockUnless(nil) }

// LockUnless takes the latch, or returns false if it is held and alarm rings.
func (l *Latch) LockUnless(alarm *Alarm) bool {
	return l.TryLock() || l.wait(alarm)
}

// TryLock takes the latch if it is free, and reports whether it did.
func (l *Latch) TryLock() bool { return l.state.CompareAndSwap(free, held) }

func (l *Latch) wait(alarm *Alarm) bool {
	for range spins {
		if l.state.Load() == free && l.state.CompareAndSwap(free, held) {
			return true
		}
	}
	for l.state.Swap(contended) != free {
		select {
		case <-l.released:
		case <-alarm.ringing():
			return false
		}
	}
	return true
}

// Unlock releases the latch.
func (l *Latch) Unlock() {
	if l.state.Swap(free) == contended {
		l.released.Ring()
	}
}

// Alarm sends waiters away. One goroutine at a time may ring and reset it.
type Alarm struct {
	bell atomic.Pointer[chan struct{}]
}

// NewAlarm returns a silent alarm.
func NewAlarm() *Alarm {
	a := new(Alarm)
	a.Reset()
	return a
}

// Ring turns away present and future waiters until Reset.
func (a *Alarm) Ring() { close(*a.bell.Load()) }

// Reset silences the alarm.
func (a *Alarm) Reset() {
	silent := make(chan struct{})
	a.bell.Store(&silent)
}

func (a *Alarm) ringing() <-chan struct{} {
	if a == nil {
		return nil
	}
	return *a.bell.Load()
}

// quantum is how long background work runs before it yields. Each yield costs it
// the rest of a time slice, so with a much shorter one it could not keep up.
const quantum = 800 * time.Microsecond

var (
	started   = time.Now()
	yieldedAt atomic.Int64
)

// Yield lets an event loop that shares this CPU run. Background work calls it
// between small steps, holding no latch, since the kernel would otherwise let it
// keep the CPU for a whole time slice of several milliseconds.
func Yield() {
	if time.Since(started)-time.Duration(yieldedAt.Load()) < quantum {
		return
	}
	runtime.Gosched()
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	yieldedAt.Store(int64(time.Since(started)))
}
