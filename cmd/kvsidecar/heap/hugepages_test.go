package heap

import (
	"bytes"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"testing"
)

func TestOnlyResidentHeapIsWorthHugePages(t *testing.T) {
	if !hugePagesOnRequest() {
		t.Skip("this kernel does not give huge pages on request")
	}
	pageMap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		t.Fatal(err)
	}
	defer pageMap.Close()
	used := bytes.Repeat([]byte{1}, 4*hugeBytes)
	inside := reflect.ValueOf(used).Pointer()&^(hugeBytes-1) + hugeBytes
	if start, end := heapMapping(); inside < start || inside >= end {
		t.Errorf("the heap is not %#x to %#x, which leaves out %#x", start, end, inside)
	}
	if !resident(pageMap, inside) {
		t.Error("memory that was just written is not resident")
	}
	runtime.KeepAlive(used)

	debug.FreeOSMemory()
	var c collapser
	for c.step(hugeBytes, worthCollapsingBytes); c.next < c.end; {
		c.step(hugeBytes, worthCollapsingBytes)
	}
	if c.end == 0 || resident(pageMap, inside) {
		t.Errorf("after a pass up to %#x, memory that was given back is resident", c.end)
	}
}
