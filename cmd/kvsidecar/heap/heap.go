// Package heap paces Go's collector for a process that shares a small machine.
//
// By default the heap may double between collections. That is too eager while
// it is tiny, as it is when all values live outside it, and too greedy once
// large values and collections fill it. Here it may grow by a fixed headroom,
// or a small share of a large heap, and what is free goes back to the kernel
// when the server falls quiet. What is in use moves to huge pages.
package heap

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	minHeadroomBytes = 14 << 20
	// headroomDivisor keeps the collector's work in proportion to allocation
	// however large the heap grows.
	headroomDivisor = 16
	// runtimeMinHeapBytes is the heap below which the runtime never collects.
	// The runtime scales it by the GC percentage.
	runtimeMinHeapBytes = 4 << 20

	tidyInterval = time.Second
	// Less than quietBytes allocated in each of quietIntervals is a quiet server.
	quietBytes     = 256 << 10
	quietIntervals = 3
	// worthTidyingBytes is the least garbage that pays for a collection.
	worthTidyingBytes = 4 << 20
)

// ProcessBytes is the memory that the Go runtime holds and has not given back.
func ProcessBytes() int64 {
	values := read("/memory/classes/total:bytes", "/memory/classes/heap/released:bytes")
	return values[0] - values[1]
}

// Limit has the runtime collect, and give free pages back, rather than hold more than
// bytes. It always leaves room for some garbage, as the collector would otherwise
// never rest. An operator's own GOMEMLIMIT is left in force.
func Limit(bytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		liveBytes := read("/gc/heap/live:bytes")[0]
		debug.SetMemoryLimit(max(bytes, liveBytes+liveBytes/8+2*minHeadroomBytes))
	}
}

// Pace runs until ctx is done. cached gives what the store's cache holds: when
// that falls, there may be garbage although nothing was allocated. An operator's
// own GOGC is left in force.
func Pace(ctx context.Context, cached func() (bytes, onHeap int64)) {
	if os.Getenv("GOGC") == "" {
		setHeadroom(ctx)
	}
	var (
		t    tidier
		huge collapser
	)
	for ticks := time.Tick(tidyInterval); ; {
		select {
		case <-ticks:
			allocated := read("/gc/heap/allocs:bytes")[0]
			cachedBytes, onHeap := cached()
			if t.due(allocated, cachedBytes) {
				runtime.GC() // Pooled buffers outlive one collection.
				debug.FreeOSMemory()
			}
			huge.step(allocated, onHeap)
		case <-ctx.Done():
			return
		}
	}
}

// setHeadroom sets the collector's next goal, and does so again after every
// collection.
func setHeadroom(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	values := read("/gc/heap/live:bytes", "/gc/scan/stack:bytes", "/gc/scan/globals:bytes")
	debug.SetGCPercent(gcPercent(values[0], values[1]+values[2]))
	// An object with a pointer is never packed beside others that outlive it.
	runtime.AddCleanup(new(*byte), setHeadroom, ctx)
}

func gcPercent(liveBytes, rootBytes int64) int {
	headroom := max(minHeadroomBytes, liveBytes/headroomDivisor)
	return int(min(100*headroom/max(liveBytes+rootBytes, 1), 100*(liveBytes+headroom)/runtimeMinHeapBytes))
}

// tidier decides when to collect and hand free memory back.
type tidier struct {
	allocated, cached int64 // At the last interval.
	garbage           int64 // At most this much has appeared since the last tidying.
	dropped           int64 // The fall of the cache since its peak.
	quietFor          int
}

func (t *tidier) due(allocated, cached int64) bool {
	fresh := allocated - t.allocated
	t.garbage += fresh
	t.dropped = max(t.dropped+t.cached-cached, 0)
	t.allocated, t.cached = allocated, cached
	t.quietFor++
	if fresh >= quietBytes {
		t.quietFor = 0
	}

	// What was deleted counts against the memory limit until it is collected,
	// so a large fall does not wait for quiet.
	due := t.dropped >= max(worthTidyingBytes, cached/headroomDivisor) ||
		t.quietFor >= quietIntervals && t.garbage >= worthTidyingBytes
	if due {
		t.garbage, t.dropped = 0, 0
	}
	return due
}

func read(names ...string) []int64 {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	values := make([]int64, len(names))
	for i, sample := range samples {
		values[i] = int64(sample.Value.Uint64())
	}
	return values
}
