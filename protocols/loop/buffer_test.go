package loop

import "testing"

// A connection is charged for a buffer before it gets one.
func TestABufferHasTheCapacityForeseen(t *testing.T) {
	for _, size := range []int{0, 1, 512, 513, 100_000, 9 << 20, 16 << 20, 16<<20 + 1} {
		want := capacityFor(size)
		(&buffer{data: make([]byte, 0, want+want/2)}).release()
		if got := cap(newBuffer(size).data); got != want || got < size {
			t.Errorf("a buffer for %d bytes takes %d, want %d", size, got, want)
		}
	}
}
