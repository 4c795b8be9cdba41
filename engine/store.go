package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/cache"
	"kvsidecar/engine/internal/index"
	"kvsidecar/engine/internal/latch"
	"kvsidecar/engine/internal/log"
)

// Store is safe for concurrent use.
type Store struct {
	opts    Options
	limits  atomic.Pointer[Limits]
	catalog atomic.Pointer[catalog]
	shards  []shard
	entries *index.Heap
	pool    *cache.Pool
	log     *log.Log
	blobs   *blob.Store

	// alarm rings, and overrun is set, while a transaction overruns.
	alarm   *latch.Alarm
	overrun atomic.Bool
	closed  atomic.Bool

	observers
	admission
	memory
	loader
	janitor
	reclaimer
	historian
	statistics

	// buryMu comes before any shard's lock.
	buryMu sync.Mutex

	sessions   sync.Pool
	background sync.WaitGroup
}

// Open recovers the store in a directory. It changes nothing there.
func Open(opts Options) (*Store, error) {
	s := &Store{opts: opts.withDefaults(), alarm: latch.NewAlarm()}
	if err := s.open(); err != nil {
		return nil, fmt.Errorf("open %s: %w", opts.Dir.Path(), errors.Join(err, s.free()))
	}
	return s, nil
}

func (s *Store) open() (err error) {
	if s.entries, err = index.NewHeap(s.opts.Hash); err != nil {
		return err
	}
	if s.pool, err = cache.NewPool(s.entries, s.opts.Shards); err != nil {
		return err
	}
	s.shards = make([]shard, s.opts.Shards)
	for i := range s.shards {
		s.shards[i].init(i, s.pool)
	}
	s.activity, s.roused, s.stop = bell.New(), bell.New(), make(chan struct{})
	s.loads = map[Seq]*load{}
	s.sessions.New = func() any { return s.NewSession(nil) }
	s.tickSession = s.NewSession(nil)
	s.tickSession.clock = s.expiryClock
	s.expiryLimitMs.Store(s.opts.ExpiryLimitMs)
	s.OnSync(func(time.Duration) {})

	if err := s.recover(); err != nil {
		return err
	}
	s.SetLimits(s.opts.Limits)
	s.Tick()
	if !s.opts.Manual {
		s.background.Go(s.runJanitor)
	}
	return nil
}

// Close makes every write durable and gives up the directory. Transactions that
// begin later get ErrClosed; Session.Prefetch must not run beside it.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return ErrClosed
	}
	close(s.stop)
	s.wakeHeld()
	s.reclaimMu.Lock()
	defer s.reclaimMu.Unlock()
	// Whoever takes a shard from here on sees that the store is closed.
	for i := range s.shards {
		s.shards[i].Lock()
		s.shards[i].Unlock() //nolint:staticcheck // Only the wait is wanted.
	}
	s.background.Wait()
	s.tickMu.Lock()
	defer s.tickMu.Unlock()
	err := s.log.Close()
	s.memoryMu.Lock()
	defer s.memoryMu.Unlock()
	return errors.Join(err, s.free())
}

func (s *Store) free() error {
	err := s.opts.Dir.Close()
	if s.entries != nil {
		err = errors.Join(err, s.entries.Close())
	}
	if s.pool != nil {
		err = errors.Join(err, s.pool.Close())
	}
	return err
}

// Limits returns the limits in force.
func (s *Store) Limits() Limits { return *s.limits.Load() }

// SetLimits changes the limits. It never waits for a transaction.
func (s *Store) SetLimits(limits Limits) {
	limits = limits.withDefaults()
	s.limits.Store(&limits)
	s.log.SetAlways(limits.Fsync == FsyncAlways)
	s.checkMemory()
	s.rouse()
}

// BlobBytes is the length from which a string belongs in Plan.Values.
func (s *Store) BlobBytes() int { return s.opts.BlobBytes }

// Key hashes a name. It does not copy it.
func (s *Store) Key(ns Namespace, name []byte, load bool) Key {
	return Key{ns, name, load, s.opts.Hash(name)}
}

// SetKey is Key in place, which spares a batch the copying of each new Key.
func (s *Store) SetKey(k *Key, ns Namespace, name []byte, load bool) {
	k.NS, k.Name, k.Load, k.hash = ns, name, load, s.opts.Hash(name)
}

// Flush hands all that has been committed to the kernel. An event loop calls it
// once before it sends a batch of replies; it is cheap if there is nothing to do.
func (s *Store) Flush() {
	s.log.Flush()
	s.watchGrowth()
	s.brakeIfOutrun()
}

// Released is the Seq up to which replies may leave. With an error, those beyond
// it should not wait: their outcome is unknown.
func (s *Store) Released() (Seq, error) { return s.log.Released() }

// OnRelease calls wake once, from any goroutine and perhaps at once, when
// Released has reached seq or has an error. wake must not block.
func (s *Store) OnRelease(seq Seq, wake func()) { s.log.OnRelease(seq, wake) }

// AwaitRelease flushes if need be, and blocks until replies up to seq may leave.
func (s *Store) AwaitRelease(ctx context.Context, seq Seq) error {
	if released, _ := s.Released(); released >= seq {
		return nil
	}
	s.Flush()
	for {
		released, err := s.Released()
		if released >= seq {
			return nil
		} else if err != nil {
			return err
		}
		woken := make(chan struct{})
		s.OnRelease(seq, func() { close(woken) })
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Sync returns once everything committed so far is durable, with its Seq.
func (s *Store) Sync() (Seq, error) {
	seq := s.log.Committed()
	return seq, s.log.Settle()
}

// SyncAcknowledged makes durable all that a client may have been told of. Unlike
// Sync and Close, it does not wait for a script that has overrun.
func (s *Store) SyncAcknowledged() error { return s.log.SyncWritten() }

// Do runs fn in a transaction, and returns its error once its results may leave.
// What fn did before it failed stays done.
func (s *Store) Do(ctx context.Context, plan *Plan, fn func(*Tx) error) error {
	session := s.sessions.Get().(*Session)
	defer s.sessions.Put(session)
	defer session.Close()
	session.seen = 0
	tx, err := session.beginBlocking(ctx, plan)
	if err != nil {
		return err
	}
	err = tx.run(fn)
	if gateErr := s.AwaitRelease(ctx, session.seen); gateErr != nil {
		return gateErr
	}
	return err
}

func (tx *Tx) run(fn func(*Tx) error) error {
	defer tx.End()
	return fn(tx)
}
