package heap

import (
	"bytes"
	"os"
	"reflect"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAPassCoversTheHeap(t *testing.T) {
	if !hugePagesOnRequest() {
		t.Skip("this kernel does not give huge pages on request")
	}
	used := bytes.Repeat([]byte{1}, 3*hugeBytes)
	inside := reflect.ValueOf(used).Pointer() + hugeBytes
	if start, end := heapMapping(); inside < start || inside >= end {
		t.Errorf("the heap is not %#x to %#x, which leaves out %#x", start, end, inside)
	}
	var c collapser
	if c.step(hugeBytes, worthCollapsingBytes); c.end <= inside {
		t.Errorf("a pass ends at %#x, before %#x", c.end, inside)
	}
}

// The test has a mapping of its own, as the runtime does not promise which of
// its free pages it gives back.
func TestAPassLeavesHolesUnfilled(t *testing.T) {
	if !hugePagesOnRequest() {
		t.Skip("this kernel does not give huge pages on request")
	}
	pageMap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		t.Fatal(err)
	}
	defer pageMap.Close()
	mapped, err := unix.Mmap(-1, 0, 3*hugeBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(mapped) }()
	aligned := mapped[-reflect.ValueOf(mapped).Pointer()%hugeBytes:]
	copy(aligned, bytes.Repeat([]byte{1}, 2*hugeBytes))
	if err := unix.Madvise(aligned[hugeBytes:][:hugeBytes/2], unix.MADV_DONTNEED); err != nil {
		t.Fatal(err)
	}

	whole := reflect.ValueOf(aligned).Pointer()
	c := collapser{next: whole, end: whole + 2*hugeBytes}
	for c.next < c.end {
		c.step(0, 0)
	}
	if !resident(pageMap, whole) {
		t.Error("memory that was just written is not resident")
	}
	if resident(pageMap, whole+hugeBytes) {
		t.Error("memory that was given back is resident")
	}
}
