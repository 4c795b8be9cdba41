package heap

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"reflect"
	"time"

	"golang.org/x/sys/unix"
)

// Collections are scattered over the heap, so with small pages nearly every
// command waits for address translations, which in a VM are slow. Go never asks
// for huge pages. Asking for them throughout would fill each hole that the
// runtime has given back, so only what is resident already is converted.
const (
	hugeBytes = 2 << 20
	// worthCollapsingBytes is about what the processor can translate unaided.
	worthCollapsingBytes = 8 << 20
	// stepTime bounds the copying in one interval.
	stepTime = tidyInterval / 50
	// A range may lack one part in absentShare of its small pages.
	absentShare = 16
)

// collapser passes over the heap once after each burst of allocation.
type collapser struct {
	allocated int64   // When the last pass began.
	next, end uintptr // What is left of it.
}

// hugePagesOnRequest is false where the kernel hands them out unasked, or the
// operator has switched them off.
func hugePagesOnRequest() bool {
	setting, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return bytes.Contains(setting, []byte("[madvise]"))
}

// step does a part of a pass. Whatever fails only leaves pages small.
func (c *collapser) step(allocated, objectBytes int64) {
	if c.next >= c.end {
		if allocated-c.allocated < hugeBytes || objectBytes < worthCollapsingBytes || !hugePagesOnRequest() {
			return
		}
		start, end := heapMapping()
		c.allocated, c.next, c.end = allocated, (start+hugeBytes-1)&^(hugeBytes-1), end&^(hugeBytes-1)
	}
	pageMap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		c.next = c.end
		return
	}
	defer pageMap.Close()
	for start := time.Now(); c.next < c.end && time.Since(start) < stepTime; c.next += hugeBytes {
		if resident(pageMap, c.next) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, c.next, hugeBytes, unix.MADV_COLLAPSE)
		}
	}
}

// landmark is somewhere in the heap.
var landmark = bytes.Clone([]byte{0})

// heapMapping is the range of addresses that the runtime grows its heap in.
func heapMapping() (start, end uintptr) {
	inside := reflect.ValueOf(landmark).Pointer()
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range bytes.Lines(maps) {
		if _, err := fmt.Sscanf(string(line), "%x-%x", &start, &end); err == nil && start <= inside && inside < end {
			return start, end
		}
	}
	return 0, 0
}

// resident reports whether nearly all of a huge page's range is in memory. The
// page map has a word for each small page, whose top bit says so.
func resident(pageMap *os.File, start uintptr) bool {
	const wordBytes = 8
	pages, present := hugeBytes/os.Getpagesize(), 0
	words := make([]byte, pages*wordBytes)
	if _, err := pageMap.ReadAt(words, int64(start)/int64(os.Getpagesize())*wordBytes); err != nil {
		return false
	}
	for ; len(words) > 0; words = words[wordBytes:] {
		present += int(binary.NativeEndian.Uint64(words) >> 63)
	}
	return present >= pages-pages/absentShare
}
