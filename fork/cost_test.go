package fork_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/list"
	"kvsidecar/fork"
)

// emptyBytes is the most that a store without keys takes.
const emptyBytes = 4 * segmentBytes

// diskBound is 2.2 times the data and a few segments, plus what files as small
// as these lose to whole pages.
func diskBound(keys int64) int64 { return (keys*recordBytes*22/10 + 9*segmentBytes) * 107 / 100 }

func (r *rig) overwrite(keys, count int) {
	random := rand.New(r.random)
	for range count {
		r.set(random.IntN(keys))
	}
}

func TestOverwritesStayWithinTheBoundsAndTheLedgerIsExact(t *testing.T) {
	const keys = 8000
	r := newRig(t, fork.Limits{}, engine.Options{})
	peak := r.watchPeak()
	r.run()
	r.fill(0, keys)
	r.overwrite(keys, 5*keys)
	r.check(r.trySet(keys, r.value(blobBytes), engine.SetOptions{}))
	r.driver.Close()
	r.sync()
	ledger, received := r.driver.Ledger(), r.disk.Counters()
	// A sync may carry along a write that the ledger leaves to the next.
	surplus := ledger.DirtiedBlocks - received.DirtiedBlocks
	if ledger.DiskWriteBytes != received.WrittenBytes || max(surplus, -surplus) > received.DirtiedBlocks/10 {
		t.Errorf("the disk received %+v, and the ledger says %#v", received, ledger)
	}
	if want := int64(6*keys*recordBytes + 16 + blobBytes); ledger.ClientBytes != want || ledger.CompactionBytes == 0 || ledger.WriteAmplification > 1.45 {
		t.Errorf("clients wrote %d bytes, and the ledger says\n%s", want, ledger)
	}
	if used := r.disk.UsedBytes(); ledger.DiskBytes < used*97/100 || ledger.DiskBytes > used*103/100 {
		t.Errorf("the directory takes %d bytes, and the ledger says %d", used, ledger.DiskBytes)
	}
	if bound := diskBound(keys); peak() > bound {
		t.Errorf("the directory reached %d bytes, past %d", peak(), bound)
	}
}

func TestWritersThatOutrunReclaimAreSlowed(t *testing.T) {
	const keys = 2000
	r := newRig(t, fork.Limits{}, engine.Options{})
	peak := r.watchPeak()
	r.disk.SetReadDelay(10 * time.Millisecond)
	r.run()
	r.fill(0, keys)
	r.overwrite(keys, 8*keys)
	if bound := diskBound(keys); peak() > bound {
		t.Errorf("the directory reached %d bytes, past %d", peak(), bound)
	}
}

func TestOverwrittenBlobsStayWithinTheBoundAndLeaveNoSpares(t *testing.T) {
	const keys, writes = 40, 2000
	r := newRig(t, fork.Limits{}, engine.Options{})
	var peak, reused atomic.Int64
	r.disk.SetHook(func(call simdisk.Call) error {
		switch {
		case call.Op == simdisk.OpRemove:
			time.Sleep(time.Millisecond) // Writers fill what a slow job frees.
		case call.Op == simdisk.OpRename && isBlob(call.Name):
			reused.Add(1)
		case call.Op == simdisk.OpWrite && isBlob(call.Name):
			peak.Store(max(peak.Load(), r.disk.UsedBytes())) // There is one writer.
		}
		return nil
	})
	r.run()
	values := map[int][]byte{}
	for i := range writes {
		values[i%keys] = r.value(blobBytes + i%5*1000)
		r.check(r.trySet(i%keys, values[i%keys], engine.SetOptions{}))
	}
	if bound := diskBound(keys * (blobBytes + 4096) / recordBytes); peak.Load() > bound || reused.Load() == 0 {
		t.Errorf("the directory reached %d bytes, with a bound of %d, and %d files were used again", peak.Load(), bound, reused.Load())
	}
	r.advance(2 * time.Second)
	r.await("only the live blobs are left", func() bool {
		files, _ := r.disk.List()
		return len(slices.DeleteFunc(files, func(f disk.Entry) bool { return !isBlob(f.Name) })) == keys
	})
	r = r.crash()
	for n, value := range values {
		if !bytes.Equal(r.get(n), value) {
			t.Fatalf("key %d has another value", n)
		}
	}
}

func isBlob(name string) bool { return strings.HasSuffix(name, ".blob") }

// dirtyParent has three bytes of garbage for each live one, and dead segments.
func dirtyParent(t *testing.T, keys int) *rig {
	r := newRig(t, fork.Limits{}, engine.Options{})
	r.fill(0, keys)
	r.overwrite(keys, 3*keys)
	r.sync()
	return r
}

func TestIdleForkChangesNothing(t *testing.T) {
	parent := dirtyParent(t, 1000)
	for n := 1000; n < 2000; n++ {
		parent.check(parent.trySet(n, parent.value(valueBytes), engine.SetOptions{DeadlineMs: parent.nowMs.Load() + 1000}))
	}
	parent.sync()
	parent.fill(2000, 2010) // Left for the fork to find torn.
	parent.opts.Limits.CacheBytes = 32 << 10
	r := parent.on(parent.disk.Fork())
	inherited := r.driver.Ledger().InheritedBytes
	for range 2 {
		for n := range 2000 {
			r.get(n)
		}
		r.advance(time.Hour)
		r.settle()
	}
	if ledger := r.driver.Ledger(); inherited < 4000*recordBytes || ledger.InheritedBytes != inherited || r.get(1500) != nil {
		t.Errorf("it inherited %d bytes, and now\n%s", inherited, ledger)
	}
	r.close()
	if changes := r.disk.Counters().Mutations; changes != 0 {
		t.Errorf("%d changes", changes)
	}
}

func TestForkPaysOnlyForWhatItWrites(t *testing.T) {
	const keys = 4000
	parent := dirtyParent(t, keys)
	r := parent.on(parent.disk.Fork())
	const deathsBytes = 3 * 3 * keys // This parent never listed its dead records.
	before := r.disk.UsedBytes()
	r.run()
	for range 100 {
		r.overwrite(keys, 40)
		r.sync()
		if s := r.store.Survey(); s.CopiedBytes > s.LoggedBytes+deathsBytes {
			t.Fatalf("copied %d bytes for %d logged", s.CopiedBytes, s.LoggedBytes)
		}
	}
	r.await("the inherited garbage shrinks", func() bool { return r.disk.UsedBytes() < before*3/4 })
}

func TestWorkPausesSoonAfterTheLastWrite(t *testing.T) {
	r := dirtyParent(t, 4000)
	if !r.step() {
		t.Fatal("nothing to do")
	}
	r.set(0)
	r.step()
	r.advance(5 * time.Second)
	r.sync() // Leaves a mark in the log, which is no client's write.
	r.step()
	if r.advance(2 * time.Second); r.step() {
		t.Error("still at work")
	}
	if r.set(0); !r.step() {
		t.Error("a write does not resume it")
	}
}

func TestFullPassNeedsNoWriteAndIsNotRepeated(t *testing.T) {
	r := dirtyParent(t, 2000).crash()
	value := r.get(7)
	if !r.driver.RequestFullPass() || r.driver.RequestFullPass() {
		t.Error("the second request should join the first")
	}
	r.settle()
	first := r.driver.Ledger()
	if status := r.driver.FullPassStatus(); status != (fork.FullPassStatus{Finished: 1}) || first.DiskBytes > first.LiveBytes*11/10+emptyBytes {
		t.Errorf("%+v left\n%s", status, first)
	}
	r.driver.RequestFullPass()
	r.settle()
	if second := r.driver.Ledger(); second.DiskWriteBytes != first.DiskWriteBytes || !bytes.Equal(r.crash().get(7), value) {
		t.Errorf("a second pass left\n%s", second)
	}
}

func TestDiskFallsToItsFloor(t *testing.T) {
	const keys = 2000
	for name, empty := range map[string]func(*rig){
		"deletes": func(r *rig) { r.remove(0, keys) },
		"flush":   (*rig).flushAll,
		"expiry, at the next write": func(r *rig) {
			before := r.disk.Counters().Mutations
			r.advance(time.Hour)
			if r.settle(); r.disk.Counters().Mutations != before {
				r.Error("expiry alone changed the directory")
			}
			r.set(0)
			r.remove(0, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
			for n := range keys {
				length := valueBytes
				if n%100 == 0 {
					length = blobBytes
				}
				r.check(r.trySet(n, r.value(length), engine.SetOptions{DeadlineMs: r.nowMs.Load() + 60_000}))
			}
			r.settle()
			empty(r)
			r.settle()
			files, _ := r.disk.List()
			if r.disk.UsedBytes() > emptyBytes || slices.ContainsFunc(files, func(f disk.Entry) bool { return isBlob(f.Name) }) {
				t.Errorf("left %v", files)
			}
			if keys := r.crash().store.Stats().Keys; keys != 0 {
				t.Errorf("%d keys came back", keys)
			}
		})
	}
}

func TestShortLivedKeysOverAColdBaseLevelOff(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{})
	r.fill(0, 2000)
	peak, n := r.watchPeak(), 2000
	var peaks, indexes []int64
	for range 2 {
		for range 100 {
			r.settle()
			for range 100 {
				r.check(r.trySet(n, r.value(valueBytes), engine.SetOptions{DeadlineMs: r.nowMs.Load() + 3000}))
				n++
			}
			r.advance(time.Second)
		}
		peaks, indexes = append(peaks, peak()), append(indexes, r.store.Stats().IndexBytes)
	}
	if ledger := r.driver.Ledger(); peaks[1] > peaks[0]+segmentBytes || indexes[1] > indexes[0]*11/10 || ledger.WriteAmplification > 1.2 {
		t.Errorf("disk %v, index %v\n%s", peaks, indexes, ledger)
	}
}

func TestBlobsAreWrittenOnce(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{})
	value := r.value(4 * blobBytes)
	for n := range 10 {
		r.check(r.trySet(n, value, engine.SetOptions{}))
	}
	from, copied, moved := r.key(0, true), r.key(10, false), r.key(11, false)
	r.check(r.do(&engine.Plan{Keys: []engine.Key{from, copied, moved}, Access: engine.Grows}, func(tx *engine.Tx) error {
		r.check(tx.Copy(from, copied, false))
		return tx.Move(from, moved, false)
	}))
	r.remove(1, 10)
	r.driver.RequestFullPass()
	r.settle()
	ledger := r.driver.Ledger()
	if ledger.BlobBytes > int64(len(value))+100 || ledger.DedupBytes < 9*int64(len(value)) || ledger.CompactionBytes > 1000 {
		t.Errorf("the ledger says\n%s", ledger)
	}
	if r = r.crash(); !bytes.Equal(r.get(10), value) || !bytes.Equal(r.get(11), value) {
		t.Error("the value is lost")
	}
}

func TestLargeQueueIsFoldedFromCredit(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{})
	peak, k := r.watchPeak(), r.key(0, true)
	const length = 1000
	for i := range 20 * length {
		r.check(r.do(&engine.Plan{Keys: []engine.Key{k}, Access: engine.Grows}, func(tx *engine.Tx) error {
			queue, err := tx.List(k)
			if queue == nil {
				queue = new(list.List)
			}
			if queue.Push(tx.Journal(), list.Tail, r.value(valueBytes)); queue.Len() > length {
				queue.Remove(tx.Journal(), 0, 1)
			}
			tx.Save(k, queue, engine.EventSet)
			return err
		}))
		if i%100 == 0 {
			r.settle()
		}
	}
	if ledger := r.driver.Ledger(); peak() > 6*length*valueBytes+8*segmentBytes || ledger.WriteAmplification > 2.5 {
		t.Errorf("the directory reached %d bytes\n%s", peak(), ledger)
	}
}

func TestColdForkStartsWithFewReads(t *testing.T) {
	const keys = 10_000
	parent := newRig(t, fork.Limits{}, engine.Options{})
	parent.fill(0, keys)
	parent.sync()
	cold := parent.disk.Fork()
	cold.SetReadDelay(time.Nanosecond)
	r := parent.on(cold)
	if c := cold.Counters(); c.ReadRounds > 8 || c.ReadBytes > keys*recordBytes/5+segmentBytes {
		t.Errorf("starting took %+v", c)
	}

	plan := &engine.Plan{}
	for n := range 100 {
		plan.Keys = append(plan.Keys, r.key(n*97, true))
	}
	r.get(1)
	before, reading, release := cold.Counters().ReadRounds, make(chan struct{}, 100), make(chan struct{})
	cold.SetHook(func(simdisk.Call) error {
		reading <- struct{}{}
		<-release
		return nil
	})
	done := make(chan error)
	go func() { done <- r.do(plan, func(*engine.Tx) error { return nil }) }()
	<-reading
	r.get(1) // Cached, so it must not wait for the device.
	close(release)
	r.check(<-done)
	if rounds := cold.Counters().ReadRounds - before; rounds != 1 {
		t.Errorf("a hundred cold keys took %d waits", rounds)
	}
}
