package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"kvsidecar/engine"
	"kvsidecar/engine/disk"
	"kvsidecar/engine/disk/simdisk"
	"kvsidecar/engine/feed"
	"kvsidecar/fork"
)

const (
	segmentBytes = 16 << 10
	blobBytes    = 2 << 10
	// patience is how long anything may take before the store counts as stuck.
	patience = time.Minute
)

var namespaces = []engine.Namespace{engine.DB(0), engine.DB(1), "named"}

// violation is a broken promise. It unwinds to attempt, so that a test can
// require one as well as forbid it.
type violation struct{ error }

func violate(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

// config is how one world differs from the next.
type config struct {
	keys      int
	deadlines bool // keys and fields may expire
	limits    engine.Limits
	fork      fork.Limits
	// wrap stands between the store and its disk, if it is set.
	wrap func(*simdisk.Disk) disk.Dir
}

// world is a store, the history that it should have, and the chance that
// drives both.
type world struct {
	config
	random *rand.Rand
	history
	nowMs atomic.Int64
	// allDeadlines are those ever set, which the clock never goes back across:
	// expiry is not logged, so that would rightly undo it.
	allDeadlines []int64
	watchers     []*watcher
	tally

	*process
}

// tally counts what has been checked.
type tally struct {
	// recoveries are the crashed disks opened, and resets a part of resumes.
	recoveries, resumes, resets, scripts, evictions int
}

func (t *tally) add(more tally) {
	*t = tally{t.recoveries + more.recoveries, t.resumes + more.resumes, t.resets + more.resets, t.scripts + more.scripts, t.evictions + more.evictions}
}

// process is one run of the store.
type process struct {
	disk    *simdisk.Disk
	store   *engine.Store
	driver  *fork.Driver
	feed    *feed.Feed
	server  *respServer
	session *engine.Session
	woken   chan struct{}
	// faulty says that a call has been failed on purpose, so errors are expected.
	faulty, readsFail atomic.Bool
	// doomed says that the store has asked to be restarted.
	doomed atomic.Bool

	mu sync.Mutex
	// evicted has the keys of each transaction that evicted some.
	evicted  [][]name
	changes  []change
	newest   engine.Seq
	troubles []error
}

// change is a client's write to one key.
type change struct {
	name     name
	revision engine.Seq
}

// attempt runs fn in a new world and returns the violation, if there is one.
func attempt(seed uint64, c config, fn func(*world)) (w *world, err error) {
	w = &world{config: c, random: rand.New(rand.NewPCG(seed, 1)), states: []state{{}}, watchers: newWatchers()}
	w.nowMs.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	defer func() {
		switch cause := recover().(type) {
		case nil:
			w.kill()
		case violation:
			err = fmt.Errorf("seed %d: %w", seed, cause.error)
		default:
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	w.process = w.start(simdisk.New(seed))
	fn(w)
	return w, nil
}

func (w *world) clock() time.Time { return time.UnixMilli(w.nowMs.Load()) }

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func newBell() (woken chan struct{}, wake func()) {
	woken = make(chan struct{}, 1)
	return woken, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}

func (w *world) open(d *simdisk.Disk) (*process, error) {
	woken, wake := newBell()
	p := &process{disk: d, woken: woken}
	var dir disk.Dir = d
	if w.wrap != nil {
		dir = w.wrap(d)
	}
	trouble := func(err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.troubles = append(p.troubles, err)
	}
	var err error
	p.store, err = engine.Open(engine.Options{
		Dir: dir, Clock: w.clock, Shards: 1 << w.random.IntN(4), Limits: w.limits, BlobBytes: blobBytes, SegmentBytes: segmentBytes,
		Hash: xxhash.Sum64, Manual: true, Trouble: trouble, Fatal: func(err error) { p.doomed.Store(true); trouble(err) },
	})
	if err != nil {
		return nil, err
	}
	p.session, p.feed = p.store.NewSession(wake), feed.New(p.store, feed.Options{})
	p.store.Observe(p.observer())
	p.driver, err = fork.New(p.store, fork.Options{Limits: w.fork, Dir: dir, Clock: w.clock, Trouble: trouble})
	return p, err
}

func (w *world) start(d *simdisk.Disk) *process {
	p, err := w.open(d)
	if err != nil {
		violate("the store does not start: %w", err)
	}
	return p
}

// observer notes changes and evictions, and checks the order that watchers rely on.
func (p *process) observer() func([]engine.Effect) {
	return func(effects []engine.Effect) {
		p.mu.Lock()
		defer p.mu.Unlock()
		var evicted []name
		for _, e := range effects {
			switch n := (name{e.NS, string(e.Key)}); {
			case e.Kind == engine.Announced, e.Kind == engine.FlushedAll:
				continue
			case e.Seq < p.newest:
				p.troubles = append(p.troubles, fmt.Errorf("effect %d came after %d", e.Seq, p.newest))
			case e.Event == engine.EventEvicted:
				evicted = append(evicted, n)
			default:
				p.changes = append(p.changes, change{n, e.Revision})
			}
			p.newest = e.Seq
		}
		if evicted != nil {
			p.evicted = append(p.evicted, evicted)
		}
	}
}

func (p *process) takeChanges() (changes []change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes, p.changes = p.changes, nil
	return changes
}

func (p *process) newestEffect() engine.Seq {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.newest
}

// kill ends the process with no chance to write, and returns its disk.
func (w *world) kill() *simdisk.Disk {
	w.faulty.Store(true)
	left := w.disk.Restart()
	for _, c := range w.watchers {
		c.leave()
	}
	if w.server != nil {
		w.server.stop()
	}
	w.feed.Close()
	w.session.Close()
	_ = w.store.Close() // Its disk is gone.
	return left
}

// tolerate lets an error pass only if the disk has given cause.
func (p *process) tolerate(what string, err error) (ok bool) {
	if err != nil && (!p.faulty.Load() || errors.Is(err, engine.ErrDamaged) && !p.readsFail.Load() && p.store.Health().Failed == nil) {
		violate("%s: %w", what, err)
	}
	return err == nil
}

// transact runs fn, and reclaims if that is what it has to wait for.
func (p *process) transact(plan *engine.Plan, fn func(*engine.Tx)) error {
	defer p.session.Idle()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		tx, err := p.session.Begin(plan)
		if err == nil {
			defer tx.End()
			fn(tx)
			return nil
		}
		if !errors.Is(err, engine.ErrWait) {
			return err
		}
		for woken := false; !woken && time.Now().Before(deadline); {
			if p.store.Survey().Held && p.driver.Step() {
				continue
			}
			select {
			case <-p.woken:
				woken = true
			case <-time.After(time.Millisecond):
			}
		}
	}
	violate("a transaction waits for ever: %+v", p.store.Survey())
	return nil
}

// commit runs fn on the store and on the next state of the model, and waits for
// the acknowledgement.
func (w *world) commit(plan *engine.Plan, fn func(*engine.Tx, state)) {
	err := w.transact(plan, func(tx *engine.Tx) {
		w.noteEvictions()
		fn(tx, w.begin())
	})
	if errors.Is(err, engine.ErrFull) && w.fork.MaxDiskBytes > 0 || !w.tolerate("begin", err) {
		return
	}
	w.reply()
}

// reply waits as a reply to the session's transactions would.
func (w *world) reply() {
	if seen := w.session.Seen(); w.tolerate("acknowledge", w.awaitRelease(seen)) {
		w.told(seen)
	}
}

// told notes that a client has learnt of the history up to seq.
func (w *world) told(seq engine.Seq) {
	if newest := w.newestEffect(); newest == 0 || seq < newest {
		return
	}
	if w.acknowledged = len(w.states) - 1; w.limits.Fsync == engine.FsyncAlways {
		w.synced = w.acknowledged
	}
}

func (p *process) awaitRelease(seq engine.Seq) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := p.store.AwaitRelease(ctx, seq)
	if ctx.Err() != nil {
		violate("a reply waits for ever")
	}
	return err
}

func (w *world) noteEvictions() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.evicted) > 0 && w.fork.WhenFull != fork.Evict {
		violate("%v was evicted", w.evicted)
	}
	for _, names := range w.evicted {
		next := w.begin()
		for _, n := range names {
			delete(next, n)
		}
		w.evictions += len(names)
	}
	w.evicted = nil
}

// dump reads the whole store.
func (p *process) dump() (all state, err error) {
	all = state{}
	return all, errors.Join(p.transact(&engine.Plan{Access: engine.AllKeys}, func(tx *engine.Tx) {
		for _, ns := range namespaces {
			var keys []string
			for cursor := uint64(0); ; {
				if cursor = tx.Scan(ns, cursor, 100, func(key []byte, _ engine.Info) { keys = append(keys, string(key)) }); cursor == 0 {
					break
				}
			}
			for _, key := range keys {
				e, readErr := read(tx, tx.Key(ns, []byte(key)))
				all.put(name{ns, key}, e)
				err = errors.Join(err, readErr)
			}
		}
	}), err)
}

// resume starts a process on what a crash or kill left. The state that it holds
// must be that at index floor, or a later one.
func (w *world) resume(d *simdisk.Disk, floor int) {
	w.recoveries++
	w.noteEvictions()
	w.nowMs.Add(2)
	w.process = w.start(d)
	got, err := w.dump()
	if err != nil {
		violate("after recovery: %w", err)
	}
	at, err := w.find(got, floor, w.nowMs.Load())
	if err != nil {
		violate("after recovery: %w", err)
	}
	w.states, w.acknowledged = w.states[:at+1], at
	w.forgetFutureRevisions()
	w.reconnect()
	if w.driver.Step() || d.Counters().Mutations > 0 {
		violate("starting and reading changed the directory")
	}
}

// crash cuts the power and carries on from what is left.
func (w *world) crash() {
	w.faulty.Store(true)
	left := w.disk.Crash()
	w.kill()
	w.resume(left, w.synced)
	w.synced = w.acknowledged
}

// restart kills the process, which loses nothing that a client was told.
func (w *world) restart() { w.resume(w.kill(), w.acknowledged) }

func (w *world) sync() {
	if _, err := w.driver.Checkpoint(); w.tolerate("sync", err) {
		w.synced = w.acknowledged
	}
}

// reclaim lets the driver do all that it wants to.
func (w *world) reclaim() {
	for steps := 0; w.driver.Step(); steps++ {
		if steps > 1000 {
			violate("reclaim never ends: %+v", w.store.Survey())
		}
	}
}

// audit requires the running store to hold the latest state, with no complaint.
func (w *world) audit() {
	w.noteEvictions()
	got, err := w.dump()
	if !w.tolerate("read", err) {
		return
	}
	if _, err := w.find(got, len(w.states)-1, w.nowMs.Load()); err != nil {
		violate("while running: %w", err)
	}
	w.reply()
	w.checkWatchers()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tolerate("reported", errors.Join(w.troubles...))
}
