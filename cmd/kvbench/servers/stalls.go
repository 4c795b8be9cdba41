package servers

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// WatchStalls is the control for a slowest reply: it measures the most that a
// thread of this process oversleeps, as when a host pauses the whole VM. The
// function that it returns ends the watch.
func WatchStalls() (stop func() (longest time.Duration)) {
	var stopped atomic.Bool
	result := make(chan time.Duration)
	go func() {
		runtime.LockOSThread()
		var longest time.Duration
		for last := time.Now(); !stopped.Load(); last = time.Now() {
			nap := unix.NsecToTimespec(time.Millisecond.Nanoseconds())
			_ = unix.Nanosleep(&nap, nil) // An interruption only shortens it.
			longest = max(longest, time.Since(last)-time.Millisecond)
		}
		result <- longest
	}()
	return func() time.Duration {
		stopped.Store(true)
		return <-result
	}
}
