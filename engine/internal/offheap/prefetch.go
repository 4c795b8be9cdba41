package offheap

import "unsafe"

// Prefetch starts loading the cache lines that hold length bytes at p, so that
// the misses of a whole batch overlap. Go has no intrinsic for it. Any address
// is safe; length must be above zero.
//
//go:noescape
func Prefetch(p unsafe.Pointer, length uintptr)
