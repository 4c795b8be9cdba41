package offheap

import "unsafe"

// Prefetch starts loading the cache lines that hold length bytes at p, so that
// the misses of a whole batch overlap. Go has no intrinsic for it. Any address
// is safe; length must be above zero.
//
//go:noescape
func Prefetch(p unsafe.Pointer, length uintptr)

// PrefetchFrom is Prefetch for the packages that do without unsafe.
func PrefetchFrom[T any](p *T, length int) { Prefetch(unsafe.Pointer(p), uintptr(length)) }

// SizeOf is the size of a T, for those that count their memory.
func SizeOf[T any]() int {
	var t T
	return int(unsafe.Sizeof(t))
}
