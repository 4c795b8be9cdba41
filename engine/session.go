package engine

import (
	"context"
	"errors"
	"time"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/index"
)

// Access says what a transaction may do besides reading its declared keys.
type Access uint8

const (
	// Writes may change the store.
	Writes Access = 1 << iota
	// Grows may add data, and is refused when the store is full. It implies Writes.
	Grows
	// AllKeys takes every lock. The transaction may then scan, count and flush,
	// and use keys that it did not declare; a cold one blocks it.
	AllKeys
)

// Plan declares a transaction.
type Plan struct {
	// Keys may repeat.
	Keys   []Key
	Access Access
	// Bytes is about how much it will write.
	Bytes int
	// Values are strings that it may Set. Those of Store.BlobBytes or more are
	// written to disk before it begins, and must not change or move until then.
	Values [][]byte
}

// Session is one client's way into the store, for one goroutine at a time.
type Session struct {
	// Owner is copied to the effects of the session's transactions.
	Owner uint64
	// NoTouch keeps its use of a value from sparing the key an eviction.
	NoTouch bool

	store *Store
	wake  func()
	// woken is what wake signals in a session that blocks.
	woken bell.Bell
	tx    Tx
	seen  Seq

	// The clock is read once for a batch of clockUses transactions.
	clock     func() time.Time
	nowMicros int64
	clockUses int

	// upcoming are the batch's entries whose values have yet to be prefetched,
	// from nextUpcoming on.
	upcoming     []index.Ref
	nextUpcoming int

	// The last namespace that was looked up, and where.
	lastCatalog *catalog
	lastNS      Namespace
	lastSpace   *space

	// loads are cold values by revision, kept from eviction until they are used.
	loads      map[Seq]*load
	loadRounds int
	sortRounds int
	staging    *staging
	// indebted is set when a script wrote although writers were being held.
	indebted bool
}

// NewSession starts a session. After ErrWait, wake is called from any goroutine,
// and must not block. With a nil wake, Begin blocks instead.
func (s *Store) NewSession(wake func()) *Session {
	session := &Session{store: s, wake: wake, clock: s.opts.Clock}
	if wake == nil {
		woken := bell.New()
		session.woken, session.wake = woken, woken.Ring
	}
	session.tx = Tx{store: s, session: session}
	return session
}

// Seen is the highest Seq that the session's transactions have read or written,
// the present one included. Replies wait until Store.Released has reached it.
func (s *Session) Seen() Seq { return s.seen }

// Idle lets go of what was read ahead for a pipeline that is now drained, and of
// namespaces and observers, which may be gone long before the client speaks again.
func (s *Session) Idle() {
	s.loads, s.loadRounds, s.clockUses = nil, 0, 0
	s.lastCatalog, s.lastNS, s.lastSpace, s.tx.observers = nil, "", nil, nil
}

// Close gives up whatever the session was waiting for.
func (s *Session) Close() {
	s.Idle()
	s.unstage()
}

func (s *Session) space(ns Namespace) *space {
	if c := s.store.catalog.Load(); c != s.lastCatalog || ns != s.lastNS {
		s.lastCatalog, s.lastNS, s.lastSpace = c, ns, c.byName[ns]
	}
	return s.lastSpace
}

// Begin starts a transaction, which End must finish. With an error, nothing has
// been applied and no lock is held.
func (s *Session) Begin(plan *Plan) (*Tx, error) {
	if s.woken != nil {
		return s.beginBlocking(context.Background(), plan)
	}
	return s.begin(plan)
}

func (s *Session) beginBlocking(ctx context.Context, plan *Plan) (*Tx, error) {
	for {
		tx, err := s.begin(plan)
		if !errors.Is(err, ErrWait) {
			return tx, err
		}
		select {
		case <-s.woken:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Session) begin(plan *Plan) (*Tx, error) {
	store := s.store
	if plan.Access&(Writes|Grows) != 0 || s.indebted {
		if err := s.prepareToWrite(plan); err != nil {
			s.clockUses = 0
			return nil, err
		}
	}
	var shards shardSet
	if plan.Access&AllKeys != 0 {
		shards = store.allShards()
	} else {
		mask := uint64(len(store.shards) - 1)
		for i := range plan.Keys {
			shards |= 1 << (plan.Keys[i].hash & mask % maxShards)
		}
	}
	tx, err := s.enter(shards, store.alarm)
	if err != nil {
		return nil, err
	}
	tx.reading = plan.Access&(Writes|Grows) == 0
	if plan.Bytes > keptScratchBytes && plan.Access&Grows != 0 {
		if err := tx.makeRoomToWrite(plan); err != nil {
			tx.End()
			return nil, err
		}
	}
	for i := range plan.Keys {
		// With every key of the shard cached there is nothing to look for.
		if k := &plan.Keys[i]; k.Load && store.shardOf(k.hash).hasColdKeys() {
			return s.loadAndBegin(tx, plan.Keys[i:])
		}
	}
	return tx, nil
}

func (sh *shard) hasColdKeys() bool { return sh.keys != sh.cache.Len() }

// start runs work that ends in a wake: on a goroutine of its own, unless the
// session would only wait for it.
func (s *Session) start(work func()) {
	if s.woken != nil {
		work()
	} else {
		go work()
	}
}
