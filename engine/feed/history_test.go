package feed_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kvsidecar/engine"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/feed"
)

func since(revision engine.Seq, names ...string) feed.Request {
	return feed.Request{Keys: names, Since: revision}
}

func TestResumeReplaysOverwrittenValuesAcrossARestart(t *testing.T) {
	r := start(t, feed.Options{})
	blob := strings.Repeat("b", blobBytes)
	first := r.run("set k v1")
	r.run("set k v2", "set other x", "expire k - 100000", "del k", "collection k", "del k")
	r.must(r.store.Seal())
	r.run("set k "+blob, "set k v3", "append k !", "collection k")
	last := r.run("set k v4")
	for range 2 {
		r.watch(since(first, "k")).expect("set k v2", "del k", "set k "+blob, "set k v3", "set k v3!", "del k", "set k v4", "ready")
		r.watch(since(last, "k")).expect("ready")
		r.restart()
	}
	r.watch(since(last+1, "k")).expect("reset", "set k v4", "ready")
}

func TestResumeAfterReclaimResets(t *testing.T) {
	r := start(t, feed.Options{})
	first := r.run("set gone 1")
	r.run("del gone", "set k 2")
	r.reclaim(all)
	for range 2 {
		r.watch(since(first, "gone", "k")).expect("reset", "set k 2", "del gone", "ready")
		r.watch(since(first)).expect("reset", "set k 2", "ready")
		r.restart()
	}
	later := r.run("set k 3")
	r.run("set k 4")
	r.watch(since(later)).expect("set k 4", "ready")
}

func TestResumeSpansAnExpiry(t *testing.T) {
	r := start(t, feed.Options{})
	first := r.run("set lock a 5", "set slow b 500")
	r.pass(6)
	r.run("set lock c")
	r.watch(since(first)).expect("del lock", "set lock c", "ready")
	r.restart()
	r.store.Tick()
	r.watch(since(first, "slow")).expect("del slow", "ready")
}

func TestResumeAcrossARestartTellsOfAnExpiryThatWasWrittenOver(t *testing.T) {
	r := start(t, feed.Options{})
	first := r.run("set lock a 5", "set queue b 5")
	r.pass(6)
	r.run("collection queue")
	r.run("set lock c")
	for range 2 {
		r.watch(since(first, "queue")).expect("del queue", "ready")
		r.watch(since(first, "lock")).expect("del lock", "set lock c", "ready")
		r.restart()
	}
}

func TestResumeAcrossARestartFromAnExpiry(t *testing.T) {
	r := start(t, feed.Options{})
	r.run("set lock a 5")
	s := r.watch(keys("lock")).expect("set lock a", "ready")
	r.pass(6)
	s.expect("del lock")
	r.run("set k v")
	r.restart()
	r.watch(since(s.reached, "k")).expect("set k v", "ready")
}

func TestResumeAcrossARestartAndAReclaimOfOlderSegments(t *testing.T) {
	r := start(t, feed.Options{})
	r.run("set k 1")
	r.must(r.store.Seal())
	seen := r.run("set k 2")
	r.run("set k 3")
	picked := 0
	r.reclaim(func() bool { picked++; return picked == 1 })
	r.restart()
	r.watch(since(seen, "k")).expect("set k 3", "ready")
}

func TestResumeTellsOfAnEvictionThatWasNeverCommitted(t *testing.T) {
	r := start(t, feed.Options{})
	seen := r.run("set k v")
	r.must(r.store.Seal())
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	result, _ := r.store.Reclaim(cancelled, engine.Job{Segments: []engine.SegmentID{r.store.Survey().Segments[0].ID}, Evict: true})
	if result.EvictedKeys != 1 {
		t.Fatalf("%+v", result)
	}
	r.reopen(r.disk.Restart())
	r.watch(since(seen, "k")).expect("del k", "ready")
}

func TestResumeResetsWhenAnExpiryIsForgotten(t *testing.T) {
	r := start(t, feed.Options{})
	second := r.run("set lease a 5")
	for i := range 40 {
		r.run(fmt.Sprint("set ", strings.Repeat("k", 64<<10), i, " v 50"))
	}
	r.pass(6)
	r.watch(since(second, "lease")).expect("del lease", "ready")
	r.pass(50)
	r.watch(since(second, "lease")).expect("reset", "del lease", "ready")
}

func TestResumeAfterAnExpiredKeyWasReclaimed(t *testing.T) {
	r := start(t, feed.Options{})
	r.run("set lock a 5")
	r.must(r.store.Seal())
	seen := r.run("set other b")
	r.pass(6)
	picked := 0
	r.reclaim(func() bool { picked++; return picked == 1 })
	r.restart()
	r.watch(since(seen, "lock")).expect("reset", "del lock", "ready")
}

func TestResumeFromARevisionLostInAPowerCut(t *testing.T) {
	r := start(t, feed.Options{})
	r.run("set k kept")
	r.checkpoint()
	survivor := r.disk.Fork()
	lost := r.run("set k lost")
	r.reopen(survivor)
	r.run("set other 1")
	for range 2 {
		r.watch(since(lost, "k")).expect("reset", "set k kept", "ready")
		r.restart()
	}
}

func TestResumeFromTheMiddleOfAStateAfterAPowerCut(t *testing.T) {
	for seed := range uint64(8) {
		r := start(t, feed.Options{})
		r.reopen(simdisk.New(seed))
		r.run("set a 1", "set b 2", "set c 3")
		r.checkpoint()
		r.run("del a")
		first, err := r.watch(feed.Request{}).await()
		r.must(err)
		seen := first.Revision
		r.reopen(r.disk.Crash())
		r.watch(since(seen)).expect("set c 3", "del a", "ready")
	}
}

func TestResumeOverPatches(t *testing.T) {
	r := start(t, feed.Options{})
	long := strings.Repeat("v", blobBytes-100)
	first := r.run("set k " + long)
	r.run("append k 1")
	r.watch(since(first)).expect("set k "+long+"1", "ready")
	r.run("append k 2")
	r.watch(since(first)).expect("reset", "set k "+long+"12", "ready")
}

func apply(state map[string]string, e *feed.Event) {
	switch e.Kind {
	case feed.Set:
		state[string(e.Key)] = string(e.Value)
	case feed.Del:
		delete(state, string(e.Key))
	case feed.Reset:
		clear(state)
	}
}

func requireSame(t testing.TB, label string, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("%s: the watcher has %d keys, %.300s\nthe store has %d, %.300s",
			label, len(got), fmt.Sprintf("%.12q", got), len(want), fmt.Sprintf("%.12q", want))
	}
}

func (r *rig) strings(names []string) map[string]string {
	state := map[string]string{}
	r.must(r.store.Do(context.Background(), &engine.Plan{Access: engine.AllKeys}, func(tx *engine.Tx) error {
		for _, name := range names {
			if item, err := tx.Get(tx.Key("", []byte(name))); err == nil && item.Exists() {
				state[name] = string(item.Value)
			}
		}
		return nil
	}))
	return state
}

func randomCommand(rng *rand.Rand, names []string) string {
	name, other := names[rng.IntN(len(names))], names[rng.IntN(len(names))]
	value := fmt.Sprint(rng.Uint32()) + strings.Repeat("v", []int{0, 0, 0, blobBytes - 200, blobBytes}[rng.IntN(5)])
	switch n := rng.IntN(100); {
	case n < 35:
		return "set " + name + " " + value
	case n < 55:
		return fmt.Sprint("set ", name, " ", value, " ", 1+rng.IntN(2000))
	case n < 65:
		return fmt.Sprint("expire ", name, " - ", rng.IntN(2000))
	case n < 72:
		return "append " + name + " x"
	case n < 85:
		return "del " + name
	case n < 92 && name != other:
		return "rename " + name + " " + other
	case n < 98:
		return "collection " + name
	case n < 99:
		return "flush"
	}
	return "swap"
}

// A client comes and goes, even in mid catch-up, while the store changes,
// reclaims, restarts and loses power.
func TestReconnectingWatcherRebuildsTheState(t *testing.T) {
	watched := []string{"a0", "a1", "a2", "a3", "a4", "a5"}
	names := append([]string{"b0", "b1"}, watched...)
	resumes, resets := 0, 0
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		r := start(t, feed.Options{})
		request := feed.Request{Prefix: "a"}
		if seed%2 == 0 {
			request.Keys = slices.Clone(watched)
		}
		state := map[string]string{}
		for range 60 {
			for range rng.IntN(8) {
				switch n := rng.IntN(40); n {
				case 0:
					r.restart()
				case 1:
					r.reopen(r.disk.Crash())
				case 2, 3:
					r.reclaim(func() bool { return rng.IntN(2) == 0 })
				case 4, 5, 6, 7:
					r.pass(rng.Int64N(1000))
				default:
					r.run(randomCommand(rng, names))
				}
			}
			r.store.Tick()
			if request.Since == 0 {
				clear(state)
			}
			resumes++
			s := r.watch(request)
			for patience := rng.IntN(12); patience > 0; patience-- {
				e, err := s.await()
				r.must(err)
				apply(state, e)
				if request.Since = e.Revision; e.Kind == feed.Reset {
					resets++
				}
				if e.Kind == feed.Ready {
					requireSame(t, fmt.Sprint("seed ", seed), state, r.strings(watched))
					break
				}
			}
			s.Close()
		}
	}
	if resets == 0 || resets > resumes/2 {
		t.Errorf("%d of %d resumes were reset", resets, resumes)
	}
}
