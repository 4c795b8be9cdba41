package engine

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"kvsidecar/engine/bell"
	"kvsidecar/engine/internal/blob"
	"kvsidecar/engine/internal/log"
)

// maxGroupBytes keeps one transaction's records well within a segment's 4 GiB.
const maxGroupBytes = 1 << 30

// admission decides whether a write may start. It does so before the transaction
// has done anything, so a refusal is never partial.
type admission struct {
	ceiling               atomic.Pointer[Ceiling]
	evicting, deletesWait atomic.Bool
	// diskLimit is what one large write may not cross, counting the stagingBytes
	// of those under way.
	diskLimit    atomic.Pointer[Ceiling]
	stagingBytes atomic.Int64
	// blobsFull is set while the last blob found no room on the volume.
	blobsFull atomic.Bool

	heldMu sync.Mutex
	held   map[*Session]func()
	// heldForRoom is set while a writer waits for reclaim.
	heldForRoom atomic.Bool
}

// Ceiling is the size of the directory at which writes that add data stop.
type Ceiling struct {
	// Bytes is 0 for no ceiling.
	Bytes int64
	// Strict counts all that is allocated, as a limit must. Otherwise writers may
	// fill the tail that they have begun, and a job's output does not count while
	// what it replaces is still there.
	Strict bool
	// Refusal, which wraps ErrFull, makes the writes fail instead of waiting.
	Refusal error
}

// SetCeiling replaces the ceiling.
func (s *Store) SetCeiling(c Ceiling) {
	s.ceiling.Store(&c)
	s.wakeHeld()
}

// SetDiskLimit refuses a write so large that it would take the directory from
// below the ceiling to beyond limitBytes. A store that evicts refuses only what
// could never fit. 0 lifts the limit.
func (s *Store) SetDiskLimit(limitBytes int64, refusal error) {
	s.diskLimit.Store(&Ceiling{Bytes: limitBytes, Refusal: refusal})
}

func (s *Store) roomOnDisk(bytes int64) error {
	limit := s.diskLimit.Load()
	if limit == nil || limit.Bytes == 0 {
		return nil
	}
	usedBytes := limit.Bytes / 2
	if !s.evicting.Load() {
		usedBytes = s.diskBytes() + s.stagingBytes.Load()
	}
	if usedBytes+bytes > limit.Bytes {
		return limit.Refusal
	}
	return nil
}

// SetEvicting makes writers wait for reclaim, instead of failing, when memory or
// the volume is full. A refusal given to SetCeiling still ends the wait.
func (s *Store) SetEvicting(evicting bool) {
	if s.evicting.Swap(evicting) != evicting {
		s.wakeHeld()
	}
}

// SetDeletesWait makes writes that only remove data wait for reclaim, instead of
// failing, when they have used up the space set aside for them.
func (s *Store) SetDeletesWait(wait bool) {
	if s.deletesWait.Swap(wait) != wait {
		s.wakeHeld()
	}
}

func (s *Store) diskBytes() int64 { return s.log.DiskBytes() + s.blobs.DiskBytes.Load() }

// errHeld is ErrWait for something that reclaim has to do.
var errHeld = errors.New("waiting for reclaim")

// obstacle is what stands in a write's way: nil, ErrWait, errHeld or a refusal.
func (s *Store) obstacle(grows bool) error {
	wait, err := s.log.Admit(grows)
	if wait || grows && s.braking.Load() {
		return ErrWait
	}
	if err != nil {
		// Reclaim cannot mend a failed log, so nobody may wait for it to.
		if _, failure := s.log.Released(); failure != nil {
			return err
		}
	}
	if !grows {
		if err != nil && s.deletesWait.Load() && errors.Is(err, ErrFull) {
			return errHeld
		}
		return err
	}
	c := s.ceiling.Load()
	if err == nil {
		err = s.memoryShortage()
	}
	switch {
	case err != nil && (!s.evicting.Load() || !errors.Is(err, ErrFull) || c != nil && c.Refusal != nil):
		return err
	case err != nil:
		return errHeld
	case s.roomUnder(c) > 0:
		return nil
	case c.Refusal != nil:
		return c.Refusal
	}
	return errHeld
}

// admit returns nil, a refusal, or ErrWait after arranging for a wake. A caller
// that holds locks cannot wait for reclaim, and gets errHeld instead.
func (s *Session) admit(grows, holdsLocks bool, wake func()) error {
	store := s.store
	for registered := false; ; registered = true {
		err := store.obstacle(grows)
		switch {
		case err == nil:
			return nil
		case store.closed.Load():
			return ErrClosed
		case errors.Is(err, errHeld):
			store.heldForRoom.Store(true)
			store.log.SettleClaim()
			if store.activity.Ring(); holdsLocks {
				return err
			}
		case !errors.Is(err, ErrWait):
			store.activity.Ring()
			return err
		}
		if registered {
			return ErrWait
		}
		// Look once more afterwards, in case the way was cleared just now.
		store.heldMu.Lock()
		if store.held == nil {
			store.held = map[*Session]func(){}
		}
		store.held[s] = wake
		store.heldMu.Unlock()
	}
}

func (s *Store) wakeHeld() {
	s.heldMu.Lock()
	held := s.held
	s.held = nil
	s.heldMu.Unlock()
	for _, wake := range held {
		wake()
	}
}

// roomAwaited reports whether a writer has been held, and still would be.
func (s *Store) roomAwaited() bool {
	if s.heldForRoom.Load() && !errors.Is(s.obstacle(true), errHeld) && !errors.Is(s.obstacle(false), errHeld) {
		s.heldForRoom.Store(false)
	}
	return s.heldForRoom.Load()
}

// prepareToWrite does all that has to precede a writing transaction's locks.
func (s *Session) prepareToWrite(plan *Plan) error {
	store := s.store
	if s.indebted {
		if err := s.admit(true, false, s.wake); errors.Is(err, ErrWait) {
			return err
		}
		if s.indebted = false; plan.Access&(Writes|Grows) == 0 {
			return nil
		}
	}
	grows := plan.Access&Grows != 0
	if err := s.admit(grows, false, s.wake); err != nil || !grows {
		return err
	}
	if store.catalog.Load().crowded(store.opts.MaxNamespaces) {
		if err := s.makeRoomFor(plan.Keys); err != nil {
			return err
		}
	}
	loggedBytes := int64(plan.Bytes)
	if loggedBytes > store.log.SlackBytes() && s.staging == nil {
		if err := store.roomOnDisk(loggedBytes); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(plan.Values, store.isBlob) {
		if err := s.stage(plan.Values); err != nil {
			return err
		}
		loggedBytes -= int64(s.staging.bytes())
	}
	return store.roomToLog(loggedBytes)
}

// roomToLog refuses what is too large both for the space that the log has set
// aside and for the rest of the volume.
func (s *Store) roomToLog(bytes int64) error {
	if bytes <= s.log.SlackBytes()/2 {
		return nil
	}
	if bytes > maxGroupBytes {
		return ErrTooLarge
	}
	if _, free, err := s.opts.Dir.Space(); err == nil && free < bytes {
		return log.ErrVolumeFull
	}
	return nil
}

// Admit is the check that Begin makes of a plan's Writes and Grows, for a script
// that is about to write. Once the transaction has written, which cannot be undone,
// it is refused only if its own writes do not fit in memory.
func (tx *Tx) Admit(access Access) error {
	if tx.wrote && tx.store.log.BufferedBytes() > maxGroupBytes {
		return ErrTooLarge
	}
	if tx.wrote && access&Grows != 0 {
		return tx.makeRoomToGoOn()
	}
	if tx.wrote || access&(Writes|Grows) == 0 || tx.store.obstacle(access&Grows != 0) == nil {
		return nil
	}
	if tx.ordered { // For an expiry. The log may need the latch to get ready.
		tx.store.log.Commit()
		tx.ordered = false
	}
	woken := bell.New()
	for {
		err := tx.session.admit(access&Grows != 0, true, woken.Ring)
		if errors.Is(err, errHeld) {
			// This script goes ahead, and the client waits before its next command.
			tx.session.indebted = true
			return tx.Admit(Writes)
		}
		if !errors.Is(err, ErrWait) {
			return err
		}
		<-woken
	}
}

func (s *Store) putBlob(value []byte) (*blob.Blob, error) {
	if err := s.log.EnsurePrepared(); err != nil {
		return nil, err
	}
	b, err := s.blobs.Put(value)
	s.blobPutAtMs.Store(s.opts.Clock().UnixMilli())
	if s.blobsFull.Store(errors.Is(err, ErrFull)); errors.Is(err, ErrFull) {
		s.activity.Ring()
	} else if err != nil {
		s.reportOnce(err)
	}
	return b, err
}
