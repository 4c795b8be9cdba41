package feed_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/feed"
	"kvsidecar/engine/set"
)

const blobBytes = 2048

// rig is a store and its feed, over a simulated disk and clock.
type rig struct {
	testing.TB
	disk   *simdisk.Disk
	store  *engine.Store
	feed   *feed.Feed
	opts   feed.Options
	limits engine.Limits
	nowMs  atomic.Int64
}

func start(t testing.TB, opts feed.Options) *rig {
	r := &rig{TB: t, disk: simdisk.New(1), opts: opts}
	r.nowMs.Store(1_893_456_000_000)
	r.open()
	t.Cleanup(r.close)
	return r
}

func (r *rig) open() {
	var err error
	r.store, err = engine.Open(engine.Options{
		Dir: r.disk, Manual: true, Shards: 4, BlobBytes: blobBytes, Limits: r.limits,
		Clock: func() time.Time { return time.UnixMilli(r.nowMs.Load()) },
	})
	r.must(err)
	r.feed = feed.New(r.store, r.opts)
}

func (r *rig) close() {
	r.feed.Close()
	r.store.Close()
}

// reopen goes on with next, which is made from the disk before the store stops.
func (r *rig) reopen(next *simdisk.Disk) {
	r.close()
	r.disk = next
	r.nowMs.Add(1000)
	r.open()
}

func (r *rig) restart() {
	r.checkpoint()
	r.reopen(r.disk.Fork())
}

func (r *rig) checkpoint() engine.Seq {
	revision, err := r.store.Sync()
	r.must(err)
	return revision
}

// reclaim rewrites the sealed segments that pick accepts.
func (r *rig) reclaim(pick func() bool) {
	r.must(r.store.Seal())
	r.checkpoint()
	var job engine.Job
	for _, segment := range r.store.Survey().Segments {
		if pick() {
			job.Segments = append(job.Segments, segment.ID)
		}
	}
	_, err := r.store.Reclaim(context.Background(), job)
	r.must(err)
}

func all() bool { return true }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// pass lets time go by and the keys that are due expire.
func (r *rig) pass(ms int64) {
	r.nowMs.Add(ms)
	r.store.Tick()
}

// run applies commands in one transaction, and returns the revision of the last set.
func (r *rig) run(commands ...string) (revision engine.Seq) {
	r.Helper()
	plan := engine.Plan{Access: engine.AllKeys | engine.Grows}
	for _, command := range commands {
		plan.Bytes += len(command)
		if words := strings.Fields(command); words[0] == "set" {
			plan.Values = append(plan.Values, []byte(words[2]))
		}
	}
	r.must(r.store.Do(context.Background(), &plan, func(tx *engine.Tx) (err error) {
		values := plan.Values
		for i := 0; i < len(commands) && err == nil; i++ {
			words := append(strings.Fields(commands[i]), "", "", "")
			k := tx.Key("", []byte(words[1]))
			var opts engine.SetOptions
			if _, err := fmt.Sscan(words[3], &opts.DeadlineMs); err == nil {
				opts.DeadlineMs += tx.NowMs()
			}
			switch words[0] {
			case "set":
				revision, err = tx.Set(k, values[0], opts)
				values = values[1:]
			case "expire":
				tx.SetDeadline(k, opts.DeadlineMs)
			case "append":
				_, err = tx.Append(k, []byte(words[2]))
			case "del":
				tx.Delete(k)
			case "rename":
				err = tx.Move(k, tx.Key("", []byte(words[2])), true)
			case "collection":
				members := new(set.Set)
				members.Add(tx.Journal(), []byte("m"))
				tx.Save(k, members, engine.EventSet)
			case "flush":
				tx.Flush("")
			case "flushall":
				tx.FlushAll()
			case "swap":
				tx.Swap("", "other")
			}
			if errors.Is(err, engine.ErrWrongType) || errors.Is(err, engine.ErrNotFound) {
				err = nil
			}
		}
		return err
	}))
	return revision
}

type stream struct {
	*rig
	*feed.Watcher
	woken chan struct{}
	// reached is the revision of the last event that had one.
	reached engine.Seq
}

func (r *rig) watch(request feed.Request) *stream {
	r.Helper()
	s := &stream{rig: r, woken: make(chan struct{}, 1)}
	var err error
	s.Watcher, err = r.feed.Watch(request, func() {
		select {
		case s.woken <- struct{}{}:
		default:
		}
	})
	r.must(err)
	r.Cleanup(s.Close)
	return s
}

// await returns the next event, and checks that revisions ascend.
func (s *stream) await() (*feed.Event, error) {
	s.Helper()
	for {
		e, err := s.Next()
		if e != nil && e.Kind != feed.Reset {
			if e.Revision < s.reached || e.Revision == s.reached && e.Kind == feed.Set {
				s.Fatalf("%s %s at %d follows %d", e.Kind, e.Key, e.Revision, s.reached)
			}
			s.reached = e.Revision
		}
		if e != nil || err != nil {
			return e, err
		}
		select {
		case <-s.woken:
		case <-time.After(time.Minute):
			s.Fatal("no event came")
		}
	}
}

func (s *stream) text() string {
	s.Helper()
	e, err := s.await()
	s.must(err)
	return strings.TrimSpace(fmt.Sprintf("%s %s %s", e.Kind, e.Key, e.Value))
}

// expect checks the next events, and that no further one is waiting.
func (s *stream) expect(want ...string) *stream {
	s.Helper()
	var got []string
	for range want {
		got = append(got, s.text())
		if i := len(got) - 1; got[i] != want[i] {
			s.Fatalf("got %.40q, want %.40q", got, want)
		}
	}
	if e, err := s.Next(); e != nil || err != nil {
		s.Fatalf("after %.40q came %+v, %v", got, e, err)
	}
	return s
}

func (s *stream) expectEnd(want error) {
	s.Helper()
	if e, err := s.await(); !errors.Is(err, want) {
		s.Fatalf("got %+v and %v, want %v", e, err, want)
	}
}

func keys(names ...string) feed.Request { return feed.Request{Keys: names} }

func TestLiveEvents(t *testing.T) {
	r := start(t, feed.Options{})
	r.run("set pb 1", "set pa 2", "set q 3", "collection pc")
	long := strings.Repeat("p", 100)
	byPrefix := r.watch(feed.Request{Prefix: "p"}).expect("set pb 1", "set pa 2", "ready")
	byKey := r.watch(keys("pa", "pb", "pc", "pa", "none")).expect("set pb 1", "set pa 2", "ready")
	byLongPrefix := r.watch(feed.Request{Prefix: long}).expect("ready")
	elsewhere := r.watch(feed.Request{NS: "other"}).expect("ready")

	r.run("set pa 2", "append pa x", "expire pa - 5", "set q 4", "del pc", "del none", "rename pb pc", "collection pc", "collection pc")
	r.pass(6)
	for _, s := range []*stream{byPrefix, byKey} {
		got := []string{s.text(), s.text(), s.text(), s.text(), s.text(), s.text()}
		slices.Sort(got[2:4]) // A rename's two events may come either way round.
		if want := []string{"set pa 2", "set pa 2x", "del pb", "set pc 1", "del pc", "del pa"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	r.run("set "+long[:99]+"x 1", "set "+long+" 2")
	byLongPrefix.expect("set " + long + " 2")
	byKey.expect()
	elsewhere.expect()
}

func TestEventsWaitForTheLog(t *testing.T) {
	r := start(t, feed.Options{})
	s := r.watch(keys("k")).expect("ready")
	session := r.store.NewSession(nil)
	defer session.Close()
	k := r.store.Key("", []byte("k"), false)
	tx, err := session.Begin(&engine.Plan{Keys: []engine.Key{k}, Access: engine.Grows})
	r.must(err)
	_, err = tx.Set(k, []byte("v"), engine.SetOptions{})
	tx.End()
	r.must(err)
	s.expect()
	r.store.Flush()
	s.expect("set k v")
}

func TestFlushDeletesEachLiveKey(t *testing.T) {
	for _, prefix := range []string{"", "p"} {
		r := start(t, feed.Options{})
		before := r.run("set pa 1", "collection pc", "set pe 1 5")
		byPrefix := r.watch(feed.Request{Prefix: prefix}).expect("set pa 1", "set pe 1", "ready")
		byKey := r.watch(keys("pa", "pb")).expect("set pa 1", "ready")
		r.run("del pe", "flush", "set pb 2 5")
		r.nowMs.Add(6) // It has expired, but nobody has been told.
		r.run("flushall", "set pa 3")
		byPrefix.expect("del pe", "del pa", "set pb 2", "del pb", "set pa 3")
		byKey.expect("del pa", "set pb 2", "del pb", "set pa 3")
		r.watch(feed.Request{Keys: []string{"pb", "pa"}, Since: before}).expect("reset", "set pa 3", "del pb", "ready")
		r.watch(feed.Request{NS: "other", Since: r.run("set x 1")}).expect("ready")
	}
}

func TestFlushOfMoreThanABacklogEndsPrefixStreams(t *testing.T) {
	r := start(t, feed.Options{BacklogBytes: 200})
	r.run("set a 1", "set b 2", "set c 3")
	byPrefix := r.watch(feed.Request{}).expect("set a 1", "set b 2", "set c 3", "ready")
	byKey := r.watch(keys("c")).expect("set c 3", "ready")
	r.run("flush")
	byPrefix.expectEnd(feed.ErrLagged)
	byKey.expect("del c")
}

func TestSwapEndsStreams(t *testing.T) {
	r := start(t, feed.Options{})
	before := r.run("set k 1")
	s := r.watch(feed.Request{NS: "other"}).expect("ready")
	r.run("swap")
	s.expectEnd(feed.ErrLagged)
	r.watch(feed.Request{NS: "other", Since: before}).expect("reset", "set k 1", "ready")
}

func TestBacklogIsBounded(t *testing.T) {
	r := start(t, feed.Options{BacklogBytes: 1000})
	slow, quick := r.watch(keys("k")).expect("ready"), r.watch(keys("k")).expect("ready")
	large := strings.Repeat("v", 5000)
	r.run("set k "+large, "del k")
	quick.expect("set k "+large, "del k")
	for range 10 {
		r.run("set k v")
		quick.expect("set k v")
	}
	slow.expectEnd(feed.ErrLagged)
}

func TestWatchesAreCountedAndTheirMemoryReturned(t *testing.T) {
	r := start(t, feed.Options{MaxWatches: 3})
	r.run("set a 1")
	idleBytes := r.store.Stats().MemoryBytes
	s := r.watch(keys("a", "b", "a")).expect("set a 1", "ready")
	if _, err := r.feed.Watch(keys("c", "d"), func() {}); !errors.Is(err, feed.ErrTooManyWatches) {
		t.Errorf("a fourth watch got %v", err)
	}
	r.run("set a 2", "set a 3")
	s.text()
	s.Close()
	if got := r.store.Stats().MemoryBytes; got != idleBytes || r.feed.Watches() != 0 {
		t.Errorf("%d bytes and %d watches remain, from %d and 0", got, r.feed.Watches(), idleBytes)
	}
	s = r.watch(keys("c", "d", "e"))
	r.feed.Close()
	s.expectEnd(engine.ErrClosed)
}

func TestLargeInitialStateIsOrderedAndExactAtReady(t *testing.T) {
	const count = 5000
	for _, prefix := range []string{"", "k"} {
		r := start(t, feed.Options{WindowBytes: 1})
		want := map[string]string{}
		var commands []string
		for i := range count {
			name := fmt.Sprint("k", i*7919%count)
			commands, want[name] = append(commands, "set "+name+" old"), "old"
		}
		r.run(commands...)
		r.restart()
		s := r.watch(feed.Request{Prefix: prefix})
		got := map[string]string{}
		for i := 0; ; i++ {
			e, err := s.await()
			r.must(err)
			if e.Kind == feed.Ready {
				break
			}
			apply(got, e)
			if name := fmt.Sprint("k", i); i < 200 && i%2 == 0 {
				r.run("set " + name + " new")
				want[name] = "new"
			} else if i < 200 {
				r.run("del " + name)
				delete(want, name)
			}
		}
		requireSame(t, "prefix "+prefix, got, want)
	}
}
