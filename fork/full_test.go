package fork_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
)

const limitBytes = 32 * segmentBytes

func (r *rig) awaitWrite(n int) {
	r.Helper()
	r.await("writes resume", func() bool {
		r.store.Tick()
		return r.trySet(n, r.value(valueBytes), engine.SetOptions{}) == nil
	})
}

func TestWhenFull(t *testing.T) {
	for _, cause := range []string{"max-disk-bytes", "volume"} {
		t.Run(cause, func(t *testing.T) {
			var limits fork.Limits
			if cause != "volume" {
				limits.MaxDiskBytes = limitBytes
			}
			r := newRig(t, limits, engine.Options{})
			if cause == "volume" {
				r.disk.SetCapacity(limitBytes)
			}
			peak := r.watchPeak()
			r.run()
			refused, err := r.fillUntilRefused(0)
			if !strings.Contains(err.Error(), cause) || r.get(refused) != nil || r.get(0) == nil || r.store.Health().Full == nil {
				t.Errorf("refused with %v", err)
			}
			if peak() > limitBytes || refused*recordBytes < limitBytes*7/10 {
				t.Errorf("%d keys fitted, in %d bytes", refused, peak())
			}

			r = r.crash()
			r.run()
			if keys := r.store.Stats().Keys; keys != int64(refused) {
				t.Errorf("%d keys of %d are back", keys, refused)
			}
			refused, _ = r.fillUntilRefused(refused)
			// Scattered, so that room can only be made by copying.
			for n := 0; n < refused; n += 3 {
				r.remove(n, n+1)
			}
			for n := range refused / 8 {
				r.awaitWrite(refused + n)
			}
			r.fillUntilRefused(2 * refused) //nolint:errcheck // The refusal is the point.
			r.flushAll()
			r.awaitWrite(0)
			if stats := r.crash().store.Stats(); stats.Keys != 1 || stats.Evicted != 0 {
				t.Errorf("left with %+v", stats)
			}
		})
	}
}

func TestEmptyTailGivesItsRoomToReclaim(t *testing.T) {
	const keys = 4000
	r := newRig(t, fork.Limits{}, engine.Options{})
	r.fill(0, keys)
	for n := 0; n < keys; n += 3 {
		r.remove(n, n+1)
	}
	// Each seal uses up some of what was set aside, and another program takes all that is freed.
	for n := 1; r.store.Survey().HasReserve; n += 3 {
		r.disk.SetCapacity(0)
		r.remove(n, n+1)
		r.check(r.store.Seal())
	}
	var dead engine.Job
	for _, segment := range r.store.Survey().Segments {
		if segment.LiveBytes == 0 {
			dead.Segments = append(dead.Segments, segment.ID)
		}
	}
	_, err := r.store.Reclaim(t.Context(), dead)
	r.check(err)
	r.disk.SetCapacity(r.disk.UsedBytes())
	if s := r.store.Survey(); s.TailBytes != 0 || s.HasReserve || !s.VolumeFull {
		t.Fatalf("the store is not in the state to be tested: %+v", s)
	}
	r.run()
	r.awaitWrite(0)
	if r = r.crash(); r.get(0) == nil || r.get(3) != nil || r.get(keys-2) == nil {
		t.Error("the wrong keys are back")
	}
}

func TestWritesResumeWhenRoomIsGiven(t *testing.T) {
	r := newRig(t, fork.Limits{MaxDiskBytes: limitBytes}, engine.Options{})
	r.run()
	refused, _ := r.fillUntilRefused(0)
	r.disk.SetCapacity(0) // Another program has taken all that was left.
	r.check(r.driver.SetLimits(fork.Limits{}))
	refused, _ = r.fillUntilRefused(refused)
	r.remove(0, 1)
	r.disk.SetCapacity(1 << 30)
	r.awaitWrite(refused)
	r.fill(refused, 2*refused)
	if keys := r.crash().store.Stats().Keys; keys != int64(2*refused-1) {
		t.Errorf("%d keys, not %d", keys, 2*refused-1)
	}
}

func TestOverwritesNearTheLimitAreNeverRefused(t *testing.T) {
	const keys = limitBytes * 6 / 10 / recordBytes
	r := newRig(t, fork.Limits{MaxDiskBytes: limitBytes}, engine.Options{})
	peak := r.watchPeak()
	r.disk.SetHook(func(call simdisk.Call) error {
		// Writers must count what a slow provisioner has yet to set aside.
		if peak(); call.Op == simdisk.OpCreate {
			time.Sleep(time.Millisecond)
		}
		return nil
	})
	r.run()
	r.fill(0, keys)
	if r.overwrite(keys, 3*keys); peak() > limitBytes {
		t.Errorf("the directory reached %d bytes", peak())
	}
}

func TestEvictKeepsTheLimitAndWhatIsRead(t *testing.T) {
	for name, length := range map[string]int{"small values": valueBytes, "blobs": blobBytes} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fork.Limits{MaxDiskBytes: limitBytes, WhenFull: fork.Evict}, engine.Options{})
			peak, count := r.watchPeak(), 4*limitBytes/length
			r.run()
			for n := range count {
				r.check(r.trySet(n, r.value(length), engine.SetOptions{}))
				if r.get(0) == nil {
					t.Fatalf("the key that is always read went at write %d", n)
				}
				if length == blobBytes {
					r.sync()
				}
			}
			r.driver.Close()
			ledger, stats := r.driver.Ledger(), r.store.Stats()
			if peak() > limitBytes || ledger.WriteAmplification > 1.25 || ledger.LiveBytes < limitBytes/2 || stats.Keys+stats.Evicted != int64(count) {
				t.Errorf("peak %d, %d keys, %d evicted\n%s", peak(), stats.Keys, stats.Evicted, ledger)
			}
			if r = r.crash(); r.get(0) == nil || r.get(1) != nil || r.get(count-1) == nil {
				t.Error("the wrong keys went")
			}
		})
	}
}

func TestMemoryLimitRefusesOrEvicts(t *testing.T) {
	for _, whenFull := range []fork.WhenFull{fork.Refuse, fork.Evict} {
		t.Run(string(whenFull), func(t *testing.T) {
			r := newRig(t, fork.Limits{WhenFull: whenFull}, engine.Options{Shards: 1})
			r.set(0)
			limits := r.store.Limits()
			limits.MaxMemoryBytes = r.store.Stats().MemoryBytes + 1<<20
			r.store.SetLimits(limits)
			r.run()
			var err error
			for n := 0; n < 60_000 && err == nil; n++ {
				if err = r.trySet(n, []byte("v"), engine.SetOptions{}); n%100 == 0 {
					r.store.Tick()
				}
			}
			stats := r.store.Stats()
			if whenFull == fork.Evict && (err != nil || stats.Evicted == 0) || whenFull == fork.Refuse && (!errors.Is(err, engine.ErrFull) || stats.Evicted > 0) {
				t.Errorf("%d evicted, and %v", stats.Evicted, err)
			}
			if stats.MemoryBytes > limits.MaxMemoryBytes+256<<10 {
				t.Errorf("%d bytes of memory, past %d", stats.MemoryBytes, limits.MaxMemoryBytes)
			}
		})
	}
}

func TestWritersDoNotWaitForAReclaimThatFails(t *testing.T) {
	const keys = 1000
	r := newRig(t, fork.Limits{}, engine.Options{})
	var failures atomic.Int64
	r.disk.SetReadDelay(1)
	r.disk.SetHook(func(call simdisk.Call) error {
		if call.Op == simdisk.OpRead {
			failures.Add(1)
			return syscall.EIO
		}
		return nil
	})
	r.run()
	r.fill(0, keys)
	if r.overwrite(keys, 10*keys); failures.Load() == 0 {
		t.Error("reclaim never tried")
	}
}

func TestOneLargeValueCannotJumpTheLimit(t *testing.T) {
	for _, whenFull := range []fork.WhenFull{fork.Refuse, fork.Evict} {
		r := newRig(t, fork.Limits{MaxDiskBytes: limitBytes, WhenFull: whenFull}, engine.Options{})
		r.run()
		r.check(r.trySet(0, r.value(limitBytes/3), engine.SetOptions{}))
		err := r.trySet(1, r.value(limitBytes*2/3), engine.SetOptions{})
		if !errors.Is(err, engine.ErrFull) || r.disk.UsedBytes() > limitBytes || r.get(0) == nil {
			t.Errorf("%s: %v, with %d bytes used", whenFull, err, r.disk.UsedBytes())
		}
	}
}

func TestDeletesThatUseUpTheReserveDoNotStrandTheStore(t *testing.T) {
	r := newRig(t, fork.Limits{}, engine.Options{Manual: true})
	r.disk.SetCapacity(2 * limitBytes)
	refused, _ := r.fillUntilRefused(0)
	r.disk.SetCapacity(r.disk.UsedBytes())
	var err error
	for n := 0; n < refused && err == nil; n += 2 {
		err = r.tryRemove(n)
	}
	if !errors.Is(err, engine.ErrFull) {
		t.Fatalf("without reclaim, deletes ended in %v", err)
	}
	r = r.crash()
	r.run()
	r.remove(0, refused)
	r.awaitWrite(refused)
}

func TestEvictingWritersDoNotWaitForAFailedLog(t *testing.T) {
	r := newRig(t, fork.Limits{WhenFull: fork.Evict}, engine.Options{Manual: true})
	r.set(0)
	r = r.crash()
	r.disk.SetHook(func(call simdisk.Call) error {
		if call.Op != simdisk.OpRead {
			return syscall.ENOSPC
		}
		return nil
	})
	if err := r.tryRemove(0); err == nil {
		t.Fatal("the first write succeeded")
	}
	if err := r.trySet(1, nil, engine.SetOptions{}); !errors.Is(err, engine.ErrFull) {
		t.Errorf("the next one ended in %v", err)
	}
}

// The record of a segment's evictions is largest for the smallest keys.
func TestACacheOfTinyKeysGoesOnWhenItsVolumeIsFilled(t *testing.T) {
	const keys = 6000
	for extra := 0; extra < 2400; extra += 120 { // Spread over one tail.
		r := newRig(t, fork.Limits{WhenFull: fork.Evict}, engine.Options{})
		r.run()
		for n := range 2 * keys {
			if n == keys+extra {
				r.sync()
				r.disk.SetCapacity(r.disk.UsedBytes())
			}
			r.advance(time.Millisecond)
			if err := r.trySet(n, nil, engine.SetOptions{}); err != nil {
				t.Fatalf("write %d, with the volume filled at %d: %v", n, keys+extra, err)
			}
		}
		r.close()
	}
}
