package heap

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestTheGoalFollowsTheLiveHeap(t *testing.T) {
	original := debug.SetGCPercent(100)
	t.Cleanup(func() { debug.SetGCPercent(original) })
	setHeadroom(t.Context())

	for _, liveBytes := range []int64{0, 100 << 20, 600 << 20, 0} {
		held := make([]byte, liveBytes)
		want := max(minHeadroomBytes, liveBytes/headroomDivisor)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			runtime.GC()
			values := read("/gc/heap/goal:bytes", "/gc/heap/live:bytes")
			headroom := values[0] - values[1]
			if headroom > want*8/10 && headroom < want*11/10 {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("with %d bytes live the headroom is %d, want about %d", liveBytes, headroom, want)
			}
		}
		runtime.KeepAlive(held)
	}
}

func TestTidying(t *testing.T) {
	const mib = 1 << 20
	var tidy tidier
	for i, step := range []struct {
		allocated, cached int64
		due               bool
	}{
		{50 * mib, 40 * mib, false},
		{90 * mib, 39 * mib, false},
		{90 * mib, 40 * mib, false},
		{90 * mib, 40 * mib, false},
		{90 * mib, 40 * mib, true}, // Quiet after a burst.
		{90 * mib, 40 * mib, false},
		{90 * mib, 40 * mib, false},
		{99 * mib, 0, true}, // A flush, however busy the server.
		{99 * mib, 0, false},
	} {
		if got := tidy.due(step.allocated, step.cached); got != step.due {
			t.Errorf("step %d: due = %v", i, got)
		}
	}
}
