package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/fork"
)

const (
	quickSeeds   = 12
	stepsPerSeed = 300
)

func configFor(seed uint64) config {
	random := rand.New(rand.NewPCG(seed, 2))
	c := config{keys: 4 << random.IntN(5), deadlines: random.IntN(3) > 0, fork: fork.Limits{SealedThreshold: 1}}
	c.limits.CacheBytes = []int64{1, 32 << 10, 16 << 20}[random.IntN(3)]
	if random.IntN(4) == 0 {
		c.limits.Fsync = engine.FsyncAlways
	}
	switch random.IntN(8) {
	case 0:
		c.fork.MaxDiskBytes, c.fork.WhenFull = (8+random.Int64N(8))*segmentBytes, fork.Refuse
	case 1, 2:
		c.fork.MaxDiskBytes, c.fork.WhenFull, c.keys = (8+random.Int64N(4))*segmentBytes, fork.Evict, 64
	}
	return c
}

// step does one thing that a healthy machine might.
func (w *world) step() {
	switch roll := w.random.IntN(100); {
	case roll < 64:
		w.writeAtRandom()
	case roll < 70:
		w.script()
	case roll < 75:
		w.listen()
	case roll < 76:
		w.reconnect()
	case roll < 82:
		w.jumpClock()
	case roll < 87:
		w.sync()
	case roll < 95:
		w.reclaim()
		w.reconnect()
	case roll < 97:
		w.driver.RequestFullPass()
		w.reclaim()
		w.reconnect()
	default:
		w.audit()
	}
}

// forkDuring takes forks between the disk calls that work makes, one call in
// every oneIn, and checks each.
func (w *world) forkDuring(oneIn int, work func()) {
	var (
		mu     sync.Mutex
		images []*simdisk.Disk
	)
	d, floor, random := w.disk, w.synced, rand.New(rand.NewPCG(w.random.Uint64(), 0))
	watchers := cloneWatchers(w.watchers) // They cannot know what comes after the fork.
	d.SetHook(func(call simdisk.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if call.Op != simdisk.OpRead && random.IntN(oneIn) == 0 {
			images = append(images, d.Fork())
		}
		return nil
	})
	work()
	d.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	for _, image := range images {
		w.branch(image, floor, watchers, random.Uint64())
	}
}

// branch boots a fork. Some go on to live, and crash, apart from their parent.
func (w *world) branch(image *simdisk.Disk, floor int, watchers []*watcher, seed uint64) {
	w.noteEvictions()
	child := &world{config: w.config, random: rand.New(rand.NewPCG(seed, 1)), allDeadlines: slices.Clone(w.allDeadlines)}
	child.nowMs.Store(w.nowMs.Load())
	child.states, child.process = slices.Clone(w.states), new(process)
	child.watchers = cloneWatchers(watchers)
	child.resume(image, floor)
	child.synced = child.acknowledged
	if child.oneIn(3) {
		for range 1 + child.random.IntN(10) {
			child.step()
		}
		child.crash()
	}
	child.kill()
	w.add(child.tally)
}

// reclaimBesideClients lets clients see and change keys that a job has read but
// not yet copied, or evicted but not yet committed, and forks there.
func (w *world) reclaimBesideClients() {
	inside := false
	w.disk.SetHook(func(call simdisk.Call) error {
		copying := isSurvivors(call.Name) && (call.Op == simdisk.OpWrite || call.Op == simdisk.OpSync)
		if !copying || inside {
			return nil
		}
		inside = true
		defer func() { inside = false }()
		w.store.SetCeiling(engine.Ceiling{}) // A held writer would wait for this very job.
		for range w.random.IntN(4) {
			w.writeAtRandom()
		}
		if w.oneIn(8) {
			w.write(w.flushOrSwap)
		}
		if w.listen(); w.oneIn(4) {
			w.branch(w.disk.Fork(), w.synced, w.watchers, w.random.Uint64())
		}
		return nil
	})
	if w.fork.WhenFull == fork.Evict && w.oneIn(2) {
		w.evict(context.Background())
	} else {
		w.driver.RequestFullPass()
		w.reclaim()
	}
	w.disk.SetHook(nil)
}

// evict runs a job of eviction on some segment, whether or not the store is full.
func (w *world) evict(ctx context.Context) {
	if segments := w.store.Survey().Segments; len(segments) > 0 {
		job := engine.Job{Segments: []engine.SegmentID{segments[w.random.IntN(len(segments))].ID}, Evict: true}
		if _, err := w.store.Reclaim(ctx, job); ctx.Err() == nil {
			w.tolerate("evict", err)
		}
	}
}

// abandonEviction leaves keys evicted by a job that never commits.
func (w *world) abandonEviction() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	w.evict(ctx)
	w.audit()
}

// failCall makes the disk's nth call from now return err.
func (w *world) failCall(n int64, err error) {
	p := w.process
	n += p.disk.Counters().Calls
	p.disk.SetHook(func(call simdisk.Call) error {
		if call.N != n {
			return nil
		}
		p.faulty.Store(true)
		p.readsFail.Store(call.Op == simdisk.OpRead || err == simdisk.ErrPowerCut) //nolint:errorlint // Never wrapped here.
		return err
	})
}

// weather runs steps through a fault. The store must then take writes again by
// itself, or ask for a restart, and a crash must find it in order.
func (w *world) weather(steps int) {
	for i := 0; i < steps && !w.doomed.Load(); i++ {
		w.step()
	}
	if !w.readsFail.Load() {
		w.disk.SetHook(nil)
		w.heal()
	}
	w.crash()
}

func (w *world) heal() {
	for deadline := time.Now().Add(patience); !w.doomed.Load(); time.Sleep(100 * time.Microsecond) {
		w.nowMs.Add(2000)
		w.store.Tick()
		if _, err := w.store.Sync(); err == nil && w.store.Health().Failed == nil {
			w.writeAtRandom()
			w.sync()
			return
		}
		if time.Now().After(deadline) {
			violate("the disk is well again, but the store reports %+v", w.store.Health())
		}
	}
}

// live is one seed's whole run.
func (w *world) live() {
	for range stepsPerSeed {
		switch roll := w.random.IntN(100); {
		case roll < 3 && w.fork.WhenFull == fork.Evict:
			w.abandonEviction()
		case roll < 82:
			w.step()
		case roll < 85:
			w.reclaimBesideClients()
		case roll < 93:
			w.forkDuring(1, w.step)
		case roll < 95:
			w.crash()
		case roll < 97:
			w.restart()
		case roll < 99:
			w.failCall(1+w.random.Int64N(30), []error{syscall.EIO, syscall.ENOSPC, simdisk.ErrPowerCut}[w.random.IntN(3)])
			w.weather(20)
		default:
			w.faulty.Store(true)
			w.disk.SetCapacity(w.disk.UsedBytes() + w.random.Int64N(2*segmentBytes))
			for i := 0; i < 30 && !w.doomed.Load(); i++ {
				w.step()
			}
			w.disk.SetCapacity(1 << 40)
			w.weather(5)
		}
	}
	w.drain()
}

// drain deletes every key, after which nothing but the empty log may remain.
func (w *world) drain() {
	w.audit()
	for _, n := range w.latest().names() {
		k := w.store.Key(n.ns, []byte(n.key), false)
		w.commit(&engine.Plan{Keys: []engine.Key{k}, Access: engine.Writes}, func(tx *engine.Tx, next state) {
			tx.Delete(k)
			delete(next, n)
		})
	}
	// A write that surely is one, for reclaim follows nothing else.
	w.commit(&engine.Plan{Access: engine.Writes | engine.AllKeys}, func(tx *engine.Tx, next state) {
		k := tx.Key(namespaces[0], []byte("last"))
		_, _ = tx.Set(k, nil, engine.SetOptions{})
		tx.Delete(k)
	})
	w.sync()
	for range 3 {
		w.store.Tick()
		w.reclaim()
	}
	files, err := w.disk.List()
	if err != nil {
		violate("list: %w", err)
	}
	if len(files) > maxEmptyFiles || slices.ContainsFunc(files, func(f disk.Entry) bool { return isBlob(f.Name) }) {
		violate("with every key deleted, the directory still holds %v", files)
	}
	w.crash()
}

// maxEmptyFiles are the manifest, the tail and the reserve.
const maxEmptyFiles = 4

func TestASeedReplays(t *testing.T) {
	var outcomes [2]string
	for i := range outcomes {
		w, err := attempt(7, configFor(7), (*world).live)
		outcomes[i] = fmt.Sprint(w.tally, len(w.states), w.random.Uint64(), err)
	}
	if outcomes[0] != outcomes[1] {
		t.Errorf("first %s, then %s", outcomes[0], outcomes[1])
	}
}

func TestSimulation(t *testing.T) {
	first, count, deadline := uint64(1), uint64(quickSeeds), time.Time{}
	if text := os.Getenv("KV_SIM_TIME"); text != "" {
		duration, err := time.ParseDuration(text)
		if err != nil {
			t.Fatalf("KV_SIM_TIME: %v", err)
		}
		first, count, deadline = rand.Uint64N(1e15), 0, time.Now().Add(duration)
	}
	if text := os.Getenv("KV_SIM_SEED"); text != "" {
		var err error
		if first, err = strconv.ParseUint(text, 10, 64); err != nil {
			t.Fatalf("KV_SIM_SEED: %v", err)
		}
		count = 1
	}
	total, seed := tally{}, first
	for ; seed < first+count || time.Now().Before(deadline); seed++ {
		w, err := attempt(seed, configFor(seed), (*world).live)
		if err != nil {
			t.Fatalf("%v\nKV_SIM_SEED=%d runs this again", err, seed)
		}
		total.add(w.tally)
	}
	t.Logf("over %d seeds from %d: %d crashes, kills and forks recovered, %d scripts, %d keys evicted, %d watches resumed and %d of those reset",
		seed-first, first, total.recoveries, total.scripts, total.evictions, total.resumes, total.resets)
}
