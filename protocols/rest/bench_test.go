package rest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
)

// exchanger repeats requests on one connection, as cheaply as it can.
type exchanger struct {
	*rig
	conn    net.Conn
	replies *bufio.Reader
}

func (r *rig) exchanger() exchanger {
	c := r.dial()
	r.must(c.SetDeadline(time.Time{}))
	return exchanger{r, c, bufio.NewReaderSize(c, 64<<10)}
}

func (e exchanger) exchange(wire []byte) {
	_, err := e.conn.Write(wire)
	length := 0
	for line := []byte(nil); err == nil && len(line) != 2; {
		if line, err = e.replies.ReadSlice('\n'); bytes.HasPrefix(line, []byte("HTTP/")) && line[9] != '2' {
			e.Errorf("got %s", line)
		}
		if digits, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			for _, digit := range bytes.TrimSpace(digits) {
				length = length*10 + int(digit-'0')
			}
		}
	}
	if _, skipErr := e.replies.Discard(length); err != nil || skipErr != nil {
		e.Error(err, skipErr)
	}
}

func BenchmarkRequests(b *testing.B) {
	value := strings.Repeat("v", 256)
	batchOf := func(op string) string {
		ops := make([]string, 100)
		for i := range ops {
			ops[i] = fmt.Sprintf(op, i)
		}
		return "POST /v1/kv/batch | body: [" + strings.Join(ops, ",") + "]"
	}
	for _, load := range []struct{ name, request string }{
		{"empty-handler-get", "GET /empty"},
		{"get", "GET /v1/kv/k0000001"},
		{"empty-handler-put", "PUT /empty | body: " + value},
		{"put", "PUT /v1/kv/k0000001 | body: " + value},
		{"get-100", batchOf(`{"op":"get","key":"k%07d"}`)},
		{"set-100", batchOf(`{"op":"set","key":"k%07d","value":"` + string(appendValue(nil, []byte(value))) + `"}`)},
	} {
		b.Run(load.name, func(b *testing.B) {
			r := start(b, rigOptions{realDisk: true})
			r.fill("k", 100, []byte(value))
			if strings.HasPrefix(load.name, "empty") {
				l, err := net.Listen("tcp", "127.0.0.1:0")
				r.must(err)
				empty := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
				go func() { _ = empty.Serve(l) }()
				defer empty.Close()
				r.address = l.Addr().String()
			}
			wire := []byte(r.wire(load.request))
			b.SetParallelism(25)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for e := r.exchanger(); pb.Next(); {
					e.exchange(wire)
				}
			})
		})
	}
}

// longestStall runs work beside a client that writes without pause, and
// returns that client's slowest write.
func (r *rig) longestStall(work func()) (longest time.Duration) {
	var done atomic.Bool
	var client sync.WaitGroup
	client.Go(func() {
		plan := engine.Plan{Keys: []engine.Key{r.store.Key("", []byte("bystander"), false)}, Access: engine.Grows}
		for ; !done.Load(); time.Sleep(100 * time.Microsecond) {
			began := time.Now()
			err := r.store.Do(context.Background(), &plan, func(tx *engine.Tx) error {
				_, err := tx.Set(plan.Keys[0], nil, engine.SetOptions{})
				return err
			})
			if longest = max(longest, time.Since(began)); err != nil {
				r.Error(err)
			}
		}
	})
	work()
	done.Store(true)
	client.Wait()
	return longest
}

func liveHeapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func BenchmarkPageAmongFiveMillionKeys(b *testing.B) {
	const keys = 5_000_000
	r := start(b, rigOptions{realDisk: true})
	r.fill("user:", keys, nil)
	before, began := liveHeapBytes(), time.Now()
	stall := r.longestStall(func() { <-r.store.Order("") })
	took, orderBytes := time.Since(began), liveHeapBytes()-before
	e := r.exchanger()
	for b.Loop() {
		e.exchange([]byte(r.wire(fmt.Sprintf("GET /v1/kv?prefix=user:%04d", rand.N(keys/1000)))))
	}
	b.ReportMetric(took.Seconds(), "build-s")
	b.ReportMetric(milliseconds(stall), "longest-stall-ms")
	b.ReportMetric(float64(orderBytes)/keys, "order-B/key")
}

func BenchmarkEventAfterReply(b *testing.B) {
	r := start(b, rigOptions{realDisk: true})
	s, e := r.watch("/v1/watch/k").receive(ready), r.exchanger()
	wire := []byte(r.wire("PUT /v1/kv/k | body: v"))
	var delays []time.Duration
	for b.Loop() {
		e.exchange(wire)
		replied := time.Now()
		s.block()
		delays = append(delays, time.Since(replied))
	}
	slices.Sort(delays)
	b.ReportMetric(milliseconds(delays[len(delays)/2]), "median-ms")
	b.ReportMetric(milliseconds(delays[len(delays)*99/100]), "p99-ms")
}

func BenchmarkSnapshotOfAMillionKeys(b *testing.B) {
	r := start(b, rigOptions{realDisk: true})
	r.fill("user:", 1_000_000, make([]byte, 100))
	idleBytes := liveHeapBytes()
	var peakBytes int64
	stream := func(sample func()) {
		s := r.watch("/v1/watch?prefix=")
		for events := 0; !strings.Contains(s.block(), `"ready"`); events++ {
			if events%50_000 == 0 {
				sample()
			}
		}
	}
	stream(func() { peakBytes = max(peakBytes, liveHeapBytes()-idleBytes) })
	var stall time.Duration
	for b.Loop() {
		stall = max(stall, r.longestStall(func() { stream(func() {}) }))
	}
	b.ReportMetric(float64(peakBytes)/(1<<20), "peak-MiB")
	b.ReportMetric(milliseconds(stall), "longest-stall-ms")
}

// largeValueCopies writes and then reads one value, and returns how many times
// its size the heap gave out for each. Garbage counts, but not the one copy
// that the store keeps.
func largeValueCopies(t testing.TB, sizeBytes int) (in, out float64) {
	r := start(t, rigOptions{realDisk: true})
	e := r.exchanger()
	copies := func(request string) float64 {
		wire := []byte(r.wire(request))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		e.exchange(wire)
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc-before.TotalAlloc) / float64(sizeBytes)
	}
	return copies("PUT /v1/kv/k | body: "+strings.Repeat("v", sizeBytes)) - 1, copies("GET /v1/kv/k")
}

func BenchmarkValueOf64MiB(b *testing.B) {
	var in, out float64
	for b.Loop() {
		in, out = largeValueCopies(b, 64<<20)
	}
	b.ReportMetric(in, "extra-copies-in")
	b.ReportMetric(out, "extra-copies-out")
}

func TestLargeValueTakesAtMostTwoExtraCopies(t *testing.T) {
	if in, out := largeValueCopies(t, 16<<20); in > 2 || out > 2 {
		t.Errorf("%.2f copies on the way in and %.2f on the way out", in, out)
	}
}
