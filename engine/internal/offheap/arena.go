// Package offheap hands out pages of memory that the Go collector neither
// scans nor counts, and hints the CPU about what will be read next.
//
// The index and the cache live here because a Go heap of the same contents
// needs up to twice the memory and a pointer chase per key, and because one
// flat range lets both name an object in 32 bits and use huge pages. That
// takes unsafe, and the hint takes assembly.
package offheap

import (
	"fmt"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// chunkBytes is the size of a huge page, and the step in which an arena grows.
	chunkBytes = 2 << 20
	// keptFreeBytes of free pages stay resident, so that churn does not fault.
	keptFreeBytes = 4 << 20
)

// Page numbers a page within its arena. Page 0 is never handed out, so an
// offset inside it can mean "none".
type Page uint32

// Arena is one reserved range of addresses, cut into equal pages. The whole
// range is readable for the arena's life, so a stale offset read without a lock
// yields garbage but never a fault. It is safe for concurrent use.
type Arena struct {
	base      unsafe.Pointer
	mapping   []byte
	memory    []byte // The part of mapping that is aligned to a chunk.
	pageBytes int

	trimMu, mu sync.Mutex
	free       []uint64 // A bit per page below the high-water mark.
	lowestFree int      // No word of free before this one has a bit set.
	pages      int
	chunks     []chunk
	idleBytes  int // Freed since the last Trim, less what has been taken again.

	usedBytes atomic.Int64
}

type chunk struct {
	freePages int
	freed     bool // Some page was freed since the last Trim.
	small     bool // Huge pages are switched off here.
}

// NewArena reserves addresses for capacityBytes. It takes no memory yet.
func NewArena(capacityBytes, pageBytes int) (*Arena, error) {
	mapping, err := unix.Mmap(-1, 0, capacityBytes+2*chunkBytes, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("reserve %d GiB of address space: %w; lift any limit on virtual memory (ulimit -v)", capacityBytes>>30, err)
	}
	skip := int(-uintptr(unsafe.Pointer(&mapping[0])) % chunkBytes)
	memory := mapping[skip : skip+capacityBytes]
	return &Arena{base: unsafe.Pointer(&memory[0]), mapping: mapping, memory: memory, pageBytes: pageBytes}, nil
}

// Close returns everything to the kernel. Nothing may use the arena afterwards.
func (a *Arena) Close() error { return unix.Munmap(a.mapping) }

// At is the address of a byte of the arena.
func (a *Arena) At(offset uintptr) unsafe.Pointer { return unsafe.Add(a.base, offset) }

// OffsetOf is the inverse of At.
func (a *Arena) OffsetOf(p unsafe.Pointer) uintptr { return uintptr(p) - uintptr(a.base) }

// UsedBytes is the size of the pages that are handed out.
func (a *Arena) UsedBytes() int64 { return a.usedBytes.Load() }

// Take returns the lowest free page, with whatever it last held. Like the Go
// allocator, it panics if the kernel has no memory to give.
func (a *Arena) Take() Page {
	a.mu.Lock()
	defer a.mu.Unlock()
	for {
		for ; a.lowestFree < len(a.free); a.lowestFree++ {
			if word := a.free[a.lowestFree]; word != 0 {
				a.free[a.lowestFree] = word & (word - 1)
				page := a.lowestFree*64 + bits.TrailingZeros64(word)
				a.chunks[page*a.pageBytes/chunkBytes].freePages--
				a.idleBytes = max(0, a.idleBytes-a.pageBytes)
				a.usedBytes.Add(int64(a.pageBytes))
				return Page(page)
			}
		}
		a.grow()
	}
}

func (a *Arena) grow() {
	memory := a.chunkMemory(len(a.chunks))
	if err := unix.Mprotect(memory, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		panic(fmt.Errorf("out of memory: %w", err))
	}
	// A store with a handful of keys should not pay for a huge page. The kernel's
	// own default may be either, so the chunk starts as the opposite and is told.
	huge := len(a.chunks) > 0
	a.chunks = append(a.chunks, chunk{small: huge})
	a.setHuge(len(a.chunks)-1, huge)
	for range chunkBytes / a.pageBytes {
		if a.pages%64 == 0 {
			a.free = append(a.free, 0)
		}
		if a.pages != 0 {
			a.markFree(a.pages)
		}
		a.pages++
	}
}

// Free gives a page back.
func (a *Arena) Free(page Page) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.markFree(int(page)).freed = true
	a.idleBytes += a.pageBytes
	a.usedBytes.Add(-int64(a.pageBytes))
}

func (a *Arena) markFree(page int) *chunk {
	a.free[page/64] |= 1 << (page % 64)
	a.lowestFree = min(a.lowestFree, page/64)
	c := &a.chunks[page*a.pageBytes/chunkBytes]
	c.freePages++
	return c
}

// Trim returns free pages to the kernel, once there are enough to matter. It waits
// for a Trim that is under way.
func (a *Arena) Trim() {
	a.trimMu.Lock()
	defer a.trimMu.Unlock()
	a.mu.Lock()
	chunks := len(a.chunks)
	due := a.idleBytes > keptFreeBytes
	if due {
		a.idleBytes = 0
	}
	a.mu.Unlock()
	for i := 0; due && i < chunks; i++ {
		a.trimChunk(i)
	}
}

func (a *Arena) trimChunk(i int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, perChunk := &a.chunks[i], chunkBytes/a.pageBytes
	if !c.freed {
		return
	}
	c.freed = false
	// Left on, the kernel would fill the holes of a partly used chunk again.
	a.setHuge(i, c.freePages == 0 || c.freePages == perChunk)
	osPage := os.Getpagesize()
	for page, end := i*perChunk, (i+1)*perChunk; page < end; page++ {
		from := page
		for page < end && a.free[page/64]&(1<<(page%64)) != 0 {
			page++
		}
		// The kernel's pages may be larger than ours: release whole ones only.
		low, high := (from*a.pageBytes+osPage-1)&^(osPage-1), (page*a.pageBytes)&^(osPage-1)
		if low < high {
			_ = unix.Madvise(a.memory[low:high], unix.MADV_DONTNEED) // Only advice.
		}
	}
}

func (a *Arena) setHuge(i int, huge bool) {
	if a.chunks[i].small != huge {
		return
	}
	a.chunks[i].small = !huge
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(a.chunkMemory(i), advice) // A kernel without huge pages refuses, harmlessly.
}

func (a *Arena) chunkMemory(i int) []byte { return a.memory[i*chunkBytes : (i+1)*chunkBytes] }
