package engine

import (
	"context"
	"fmt"
	"hash/crc64"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
)

// rig is a store on a simulated disk, under a clock that moves only when told.
type rig struct {
	*Store
	t     testing.TB
	disk  *simdisk.Disk
	opts  Options
	nowMs atomic.Int64
}

var hashTable = crc64.MakeTable(crc64.ECMA)

func fixedHash(key []byte) uint64 {
	h := (crc64.Checksum(key, hashTable) + 1) * 0x9e3779b97f4a7c15
	return h ^ h>>29
}

func newRig(t testing.TB, opts Options) *rig {
	t.Helper()
	r := &rig{t: t, disk: simdisk.New(1), opts: opts}
	r.nowMs.Store(1_800_000_000_000)
	r.opts.Clock = func() time.Time { return time.UnixMilli(r.nowMs.Load()) }
	r.opts.Hash = fixedHash
	r.mustOpen(r.disk)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *rig) open(d *simdisk.Disk) error {
	r.disk, r.opts.Dir = d, d
	store, err := Open(r.opts)
	if err == nil {
		r.Store = store
	}
	return err
}

func (r *rig) mustOpen(d *simdisk.Disk) {
	r.t.Helper()
	r.must(r.open(d))
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// restart stops the store cleanly and opens it again.
func (r *rig) restart() {
	r.t.Helper()
	r.must(r.Close())
	r.mustOpen(r.disk.Restart())
}

// kill abandons the store, as kill -9 does, and returns what the next one finds.
func (r *rig) kill() *simdisk.Disk {
	next := r.disk.Restart()
	_ = r.Close() // It can no longer reach the disk.
	return next
}

func (r *rig) key(name string) Key { return r.Key("", []byte(name), true) }

func (r *rig) do(access Access, fn func(*Tx) error, keys ...Key) error {
	return r.Do(context.Background(), &Plan{Keys: keys, Access: access}, fn)
}

func (r *rig) set(name, value string, opts SetOptions) {
	r.t.Helper()
	k := r.Key("", []byte(name), false)
	r.must(r.do(Grows, func(tx *Tx) error {
		_, err := tx.Set(k, []byte(value), opts)
		return err
	}, k))
}

func (r *rig) get(name string) (value string, info Info, err error) {
	err = r.do(0, func(tx *Tx) error {
		item, err := tx.Get(r.key(name))
		value, info = string(item.Value), item.Info
		return err
	}, r.key(name))
	return value, info, err
}

// expect checks a string; the empty one stands for a missing key.
func (r *rig) expect(name, want string) {
	r.t.Helper()
	got, info, err := r.get(name)
	if err != nil || got != want || info.Exists() != (want != "") {
		r.t.Fatalf("%s is %.40q (%+v, %v), want %.40q", name, got, info, err, want)
	}
}

func (r *rig) reclaimAll() {
	r.t.Helper()
	r.must(r.Seal())
	job := Job{Fold: true}
	for _, segment := range r.Survey().Segments {
		job.Segments = append(job.Segments, segment.ID)
	}
	_, err := r.Reclaim(context.Background(), job)
	r.must(err)
}

// audit checks the running counts against the index: a record that is counted
// dead but is not would be lost, and one that is never counted would leak.
func (r *rig) audit() {
	r.t.Helper()
	r.Tick()
	var live, counted int64
	for i := range r.shards {
		sh := &r.shards[i]
		keys, cached := 0, 0
		for _, sp := range r.catalog.Load().spaces {
			sp.tables[i].Walk(0, func(e *index.Entry) bool {
				keys++
				if cache.Holds(e) {
					cached++
				}
				if live += sh.diskBytes(e); sh.extension(e) != nil {
					live += int64(sh.extension(e).retime.Bytes)
				}
				return true
			})
		}
		if counted += sh.liveBytes; keys != sh.keys || cached != sh.cache.Len() {
			r.t.Fatalf("shard %d counts %d keys and %d cached, but has %d and %d", i, sh.keys, sh.cache.Len(), keys, cached)
		}
	}
	survey := r.Survey()
	least, most := survey.TailLiveBytes, survey.TailLiveBytes
	for _, segment := range survey.Segments {
		most += segment.LiveBytes
	}
	if counted != live || live < least || live > most || live == 0 && most != 0 {
		r.t.Fatalf("%d bytes are live; the shards count %d, and the log %d to %d", live, counted, least, most)
	}
}

func numbered(i int) string { return fmt.Sprintf("key:%012d", i) }
