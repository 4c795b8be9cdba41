package fork_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
)

const (
	segmentBytes = 64 << 10
	blobBytes    = 16 << 10
	valueBytes   = 256
	recordBytes  = 16 + valueBytes
	patience     = time.Minute
)

// rig is a store and its driver on a simulated disk, with a clock that moves
// only when told to.
type rig struct {
	*testing.T
	disk   *simdisk.Disk
	store  *engine.Store
	driver *fork.Driver
	nowMs  *atomic.Int64
	random *rand.ChaCha8
	limits fork.Limits
	opts   engine.Options
}

func newRig(t *testing.T, limits fork.Limits, opts engine.Options) *rig {
	limits.SealedThreshold = 4
	r := &rig{T: t, nowMs: new(atomic.Int64), random: rand.NewChaCha8([32]byte{}), limits: limits, opts: opts}
	r.nowMs.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	return r.on(simdisk.New(1))
}

// on starts another process like r's.
func (r *rig) on(d *simdisk.Disk) *rig {
	next := *r
	clock := func() time.Time { return time.UnixMilli(r.nowMs.Load()) }
	opts := r.opts
	opts.Dir, opts.Clock = d, clock
	opts.SegmentBytes, opts.BlobBytes = cmp.Or(opts.SegmentBytes, segmentBytes), blobBytes
	var err error
	next.disk = d
	next.store, err = engine.Open(opts)
	r.check(err)
	next.driver, err = fork.New(next.store, fork.Options{Limits: r.limits, Dir: d, Clock: clock, Trouble: func(err error) { r.Log(err) }})
	r.check(err)
	// Until a test runs the driver, nobody would release a held writer.
	next.holdNobody()
	r.Cleanup(next.close)
	return &next
}

func (r *rig) holdNobody() {
	r.store.SetCeiling(engine.Ceiling{})
	r.store.SetDeletesWait(false)
}

// step is one turn of a driver that is not running, and so must hold nobody.
func (r *rig) step() bool {
	defer r.holdNobody()
	return r.driver.Step()
}

func (r *rig) run() {
	r.driver.Step()
	go r.driver.Run()
}

func (r *rig) close() {
	r.driver.Close()
	_ = r.store.Close() // Its disk may have crashed.
}

// crash syncs, cuts the power and boots again.
func (r *rig) crash() *rig {
	r.sync()
	left := r.disk.Crash()
	r.close()
	return r.on(left)
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) sync() {
	r.Helper()
	_, err := r.driver.Checkpoint()
	r.check(err)
}

func (r *rig) advance(d time.Duration) { r.nowMs.Add(d.Milliseconds()) }

// settle does the background work of the seconds after a write.
func (r *rig) settle() {
	r.sync()
	for range 20 {
		for r.store.Tick(); r.step(); {
		}
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("still waiting until %s: \n%s", what, r.driver.Ledger())
		}
	}
}

func (r *rig) key(n int, load bool) engine.Key {
	return r.store.Key(engine.DB(0), fmt.Appendf(nil, "key:%012d", n), load)
}

func (r *rig) do(plan *engine.Plan, fn func(*engine.Tx) error) error {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return r.store.Do(ctx, plan, fn)
}

func (r *rig) value(length int) []byte {
	value := make([]byte, length)
	_, _ = r.random.Read(value)
	return value
}

func (r *rig) trySet(n int, value []byte, opts engine.SetOptions) error {
	k := r.key(n, false)
	return r.do(&engine.Plan{Keys: []engine.Key{k}, Access: engine.Grows, Bytes: len(value), Values: [][]byte{value}}, func(tx *engine.Tx) error {
		_, err := tx.Set(k, value, opts)
		return err
	})
}

func (r *rig) set(n int) {
	r.Helper()
	r.check(r.trySet(n, r.value(valueBytes), engine.SetOptions{}))
}

func (r *rig) fill(from, to int) {
	r.Helper()
	for n := from; n < to; n++ {
		r.set(n)
	}
}

// fillUntilRefused returns the first key that did not fit, and the refusal.
func (r *rig) fillUntilRefused(from int) (int, error) {
	r.Helper()
	for n := from; n < from+1_000_000; n++ {
		if err := r.trySet(n, r.value(valueBytes), engine.SetOptions{}); errors.Is(err, engine.ErrFull) {
			return n, err
		} else if err != nil {
			r.Fatal(err)
		}
	}
	r.Fatal("never full")
	return 0, nil
}

func (r *rig) tryRemove(n int) error {
	k := r.key(n, false)
	return r.do(&engine.Plan{Keys: []engine.Key{k}, Access: engine.Writes}, func(tx *engine.Tx) error {
		tx.Delete(k)
		return nil
	})
}

func (r *rig) remove(from, to int) {
	r.Helper()
	for n := from; n < to; n++ {
		r.check(r.tryRemove(n))
	}
}

func (r *rig) flushAll() {
	r.Helper()
	r.check(r.do(&engine.Plan{Access: engine.Writes | engine.AllKeys}, func(tx *engine.Tx) error {
		tx.FlushAll()
		return nil
	}))
}

// get returns nil for a missing key.
func (r *rig) get(n int) (value []byte) {
	r.Helper()
	k := r.key(n, true)
	r.check(r.do(&engine.Plan{Keys: []engine.Key{k}}, func(tx *engine.Tx) error {
		item, err := tx.Get(k)
		value = append(value, item.Value...)
		return err
	}))
	return value
}

// watchPeak returns a function that reports the most space used since.
func (r *rig) watchPeak() func() int64 {
	var peak atomic.Int64
	sample := func() int64 {
		for used := r.disk.UsedBytes(); ; {
			if old := peak.Load(); old >= used || peak.CompareAndSwap(old, used) {
				return max(old, used)
			}
		}
	}
	r.disk.SetHook(func(simdisk.Call) error {
		sample()
		return nil
	})
	return sample
}
